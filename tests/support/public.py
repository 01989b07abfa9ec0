"""The tests' own data, and other people's, which sits beside the checkout in CI and not in a user's clone."""

import json
from pathlib import Path

import pytest

PUBLIC = Path(__file__).parents[3] / "shared" / "public"
DATA = Path(__file__).parents[1] / "data"

needs_public = pytest.mark.skipif(not PUBLIC.is_dir(), reason=f"no public data at {PUBLIC}")


def read_lines(path):
    """The records of a JSON Lines file.

    A missing or empty file is an error, since a test over no records would pass. Only where the whole public
    folder is absent do its files read as empty, and `needs_public` then skips their tests.
    """
    if path.is_relative_to(PUBLIC) and not PUBLIC.is_dir():
        return []
    records = [json.loads(line) for line in path.read_bytes().splitlines()]
    assert records, f"{path} is empty"
    return records
