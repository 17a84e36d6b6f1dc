"""Holds off the sleep of a Mac that is the controller. A Mac that is a device is in visit.sh."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def staying_awake() -> Iterator[None]:
    if not (program := shutil.which("caffeinate")):
        yield
        return
    # With -w it also ends if this process is killed.
    command, nowhere = [program, "-i", "-w", str(os.getpid())], subprocess.DEVNULL
    with subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere) as keeper:
        try:
            yield
        finally:
            keeper.kill()
