"""What finding and proving a format adds to start-up, beside reading the tokenizer."""

import statistics
import time

from tests.support import derived, folders
from turnrail.model.folder import Folder, download
from turnrail.model.loading import describe_model
from turnrail.model.tokenizer import read_vocabulary

GRANITE = "ibm-granite/granite-4.0-350m"


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def main():
    for name, path in ("Granite", download(GRANITE)), ("gpt-oss", folders.folder("gpt_oss")):
        files = Folder.read(path)
        vocabulary, reading = timed(read_vocabulary, files)
        model, finding = timed(describe_model, name, files, vocabulary)
        print(f"{name}: {model.chat.origin} in {finding:.2f} s; its tokenizer is read in {reading:.2f} s")

    derived.model_of(derived.made_up())  # This builds the stand-in vocabulary.
    paths = sorted(path for path in folders.TEMPLATES.glob("*.jinja") if "training" not in path.stem)
    times = {
        path.stem: timed(derived.model_of, path.read_text(encoding="utf-8"), ("</s>",))[1] for path in paths
    }
    slowest = max(times, key=times.get)
    print(
        f"{len(times)} of trl's templates: median {statistics.median(times.values()):.2f} s, "
        f"slowest {times[slowest]:.2f} s ({slowest})"
    )


if __name__ == "__main__":
    main()
