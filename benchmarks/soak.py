"""The soak of the slow suite at length, watching resident memory, which no count of objects can see.

The exit status says whether each server kept within the bound.
"""

import sys

from tests.server.soak import soak
from tests.support import serving

MOST_GROWTH = 0.05
RUNS = {"noise": (serving.noise_service, 2500), "135M": (serving.embedded_service, 200)}


def main():
    failed = False
    for name, (make_service, requests) in RUNS.items():
        result = soak(make_service, requests)
        before, after = result.before, result.after
        growth = after.resident_bytes / before.resident_bytes - 1
        print(f"{name}: {dict(result.outcomes)}")
        print(f"  objects: {before.objects.total():,} to {after.objects.total():,}")
        print(
            f"  resident memory: {before.resident_bytes >> 20} to {after.resident_bytes >> 20} MiB, "
            f"{growth:+.1%} (must be under {MOST_GROWTH:.0%})",
            flush=True,
        )
        failed |= growth >= MOST_GROWTH
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
