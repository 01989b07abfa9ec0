"""Other people's data, which sits beside the checkout in CI and is absent from a user's clone."""

import json
from pathlib import Path

import pytest

PUBLIC = Path(__file__).parents[3] / "shared" / "public"
DATA = Path(__file__).parents[1] / "data"

needs_public = pytest.mark.skipif(not PUBLIC.is_dir(), reason=f"no public data at {PUBLIC}")


def read_lines(path):
    """The records of a JSON Lines file, or none if it is absent."""
    return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []
