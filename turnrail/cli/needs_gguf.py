"""For `make serve`: succeed if these arguments name a GGUF model, so that llama.cpp is built only then."""

import argparse
import os
import sys

from turnrail.model.location import is_folder, locate
from turnrail.model.source import ModelUnusable


def needs_gguf(arguments: list[str]) -> bool:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--model", nargs="?", default=os.environ.get("TURNRAIL_MODEL"))
    name = parser.parse_known_args(arguments)[0].model
    try:
        return bool(name) and not is_folder(locate(name)[0])
    except ModelUnusable:
        return False  # `turnrail serve` will say why.


if __name__ == "__main__":
    sys.exit(not needs_gguf(sys.argv[1:]))
