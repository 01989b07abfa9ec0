"""Run the named benchmarks, or those of docs/performance.md. Each gets a process, so caches start cold."""

import subprocess
import sys

SPEED = ("render", "masks", "decoding", "gguf", "relay", "scaling", "neighbours", "images", "deriving")


def main(names):
    failed = []
    for name in names:
        print(f"\n== {name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"\nFailed: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:] or SPEED)
