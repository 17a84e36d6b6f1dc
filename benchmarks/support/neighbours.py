"""Other work for the machine, to measure beside."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

STEADY = "b = bytearray(1 << 24)\nwhile True: bytes(b)"
# With one seed, those of all cores come and go together.
FITFUL = """
import random, time
b, end = bytearray(1 << 24), time.monotonic()
random.seed(0)
while True:
    end += random.uniform(0.2, 2)
    while time.monotonic() < end: bytes(b)
    end += random.uniform(0.2, 2)
    time.sleep(max(0, end - time.monotonic()))
"""


@contextmanager
def neighbours(program: str | None, cores: Iterable[int] | None = None) -> Iterator[None]:
    """A process that copies memory on each core. By default none is left to flee to."""
    processes = []
    try:
        for core in os.sched_getaffinity(0) if cores is None else cores:
            if program:
                processes.append(subprocess.Popen([sys.executable, "-Sc", program]))
                os.sched_setaffinity(processes[-1].pid, {core})
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()
