"""The random-walk gate at length."""

import argparse
import sys

from tests.support import folders
from tests.support.walks import run_walks

WALKS_A_REQUEST = 50


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=folders.FORMATS)
    parser.add_argument("--walks", type=int, default=10_000)
    parser.add_argument(
        "--portable", action="store_true", help="the tag for remote engines, on a stock vocabulary"
    )
    parser.add_argument("--whole-vocabulary", action="store_true", help="slower than its commonest tokens")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    failed = False
    for name in options.formats:
        outcomes, faults = run_walks(
            name,
            shielded=not options.portable,
            requests=options.walks // WALKS_A_REQUEST,
            each=WALKS_A_REQUEST,
            generated=200,
            whole_vocabulary=options.whole_vocabulary,
            seed=options.seed,
        )
        print(
            f"{name}: {outcomes['walks']} walks, {outcomes['finished']} finished, {len(faults)} faults",
            flush=True,
        )
        for fault in faults[:3]:
            print(fault, file=sys.stderr)
        failed |= bool(faults)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
