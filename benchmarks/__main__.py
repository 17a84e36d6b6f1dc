"""Runs the named benchmarks, or all, each in a process of its own."""

import subprocess
import sys

NAMES = (
    "harness",
    "spread",
    "ceilings",
    "roofs",
    "disturbed",
    "matmul",
    "fleet",
    "alarms",
    "history",
    "network",
    "cached",
    "programs",
    "threads",
    "suite",
    "scheduled",
    "search",
    "models",
    "labs",
)


def main(names: list[str]) -> int:
    if unknown := [name for name in names if name not in NAMES]:
        print(f"No benchmark '{unknown[0]}'. Choose from: {', '.join(NAMES)}.", file=sys.stderr)
        return 2
    short = [
        name
        for name in names or NAMES
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode
    ]
    print(f"Missed or failed: {', '.join(short)}." if short else "Every target was met.")
    return bool(short)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
