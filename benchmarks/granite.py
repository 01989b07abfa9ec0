"""Granite's part of `decoding`, which is short enough to run alone."""

from benchmarks import decoding

if __name__ == "__main__":
    decoding.main(["--models", "Granite"])
