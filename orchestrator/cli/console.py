"""Results on stdout. Progress and notices on stderr: live on a terminal, plain lines in a log."""

import errno
import os
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TextIO

from orchestrator.schema.events import Listener, Notice, Progress

SLOW_S = 2.0
_MOST_LINES = 20
"""Beyond so many on a terminal, those that have ended make room."""


def show(text: str, end: str = "\n") -> None:
    """Prints on stdout. The command goes on if its reader has left, as `head` does."""
    try:
        print(text, end=end, flush=True)
    except OSError as error:
        _abandon(sys.stdout)
        if error.errno not in (errno.EPIPE, errno.EIO, errno.EBADF):
            raise


def say_failures(failures: Mapping[str, str]) -> None:
    for device, message in failures.items():
        say(f"error: {device}: {message.removeprefix(f'{device}: ')}")


def say(text: str) -> None:
    """Prints on stderr. A log that cannot be written must not cost a run its results."""
    try:
        print(_printable(text), file=sys.stderr, flush=True)
    except OSError:
        _abandon(sys.stderr)


def _abandon(stream: TextIO) -> None:
    """Discards a stream's text. Python would try it again at exit, and change the status."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, stream.fileno())
    os.close(nowhere)


@contextmanager
def watching(*, only_if_slow: bool = False) -> Iterator[Listener]:
    """Gives a listener that shows what it is told, and each notice only once.

    With `only_if_slow`, a log gets no progress from the first seconds.
    """
    seen: set[Notice] = set()
    lock = threading.Lock()
    with _live_display() if sys.stderr.isatty() else _plain_lines(only_if_slow) as tell:

        def listen(event: Progress | Notice) -> None:
            with lock:
                if event not in seen:
                    tell(event)
                if isinstance(event, Notice):
                    seen.add(event)

        yield listen


def _printable(text: str) -> str:
    """Replaces control characters, so that no file or device can drive the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else "?" for c in text)


@contextmanager
def _plain_lines(only_if_slow: bool) -> Iterator[Listener]:
    """Prints a line for each stage, and for each quarter of a slow one."""
    last_shown: dict[str, tuple[str, int, float]] = {}
    silent_until = time.monotonic() + (SLOW_S if only_if_slow else 0)

    def tell(event: Progress | Notice) -> None:
        if isinstance(event, Notice):
            say(event.text)
            return
        quarter = 4 * (event.done or 0) // event.total if event.total else 0
        now = time.monotonic()
        stage, last_quarter, then = last_shown.get(event.subject, ("", 0, now))
        is_news = stage != event.stage or (quarter != last_quarter and now - then >= SLOW_S)
        if is_news and now >= silent_until:
            last_shown[event.subject] = (event.stage, quarter, now)
            count = f" ({event.done}/{event.total})" if event.done and event.total else ""
            say(f"{event.subject}: {event.stage}{count}")

    yield tell


@contextmanager
def _live_display() -> Iterator[Listener]:
    from rich import progress
    from rich.console import Console

    display = progress.Progress(
        progress.SpinnerColumn(finished_text="·"),
        progress.TextColumn("{task.description}", markup=False, style="bold"),
        progress.BarColumn(bar_width=16),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[stage]}", markup=False),
        console=Console(stderr=True),
        # Drawing takes CPU time from a measurement on this machine.
        refresh_per_second=4,
        redirect_stdout=False,
        transient=True,
    )
    tasks: dict[str, progress.TaskID] = {}

    def tell(event: Progress | Notice) -> None:
        if isinstance(event, Notice):
            display.console.out(_printable(event.text), highlight=False)
            return
        if event.subject not in tasks:
            tasks[event.subject] = display.add_task(_printable(event.subject), stage="")
        # Only `finished` may fill the bar: rich stops the clock of a full one.
        share = 0.999 * (event.done or 0) / event.total if event.total else 0
        stage = _printable(event.stage)
        completed = 1 if event.finished else share
        display.update(tasks[event.subject], total=1, completed=completed, stage=stage)
        if event.finished and len(tasks) > _MOST_LINES:
            display.remove_task(tasks.pop(event.subject))

    with display:
        yield tell
