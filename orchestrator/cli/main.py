"""The `orch` process: its signals and streams, and the way errors become exit statuses.

It imports next to nothing, so that its handlers are in place before a user can press Ctrl-C.
"""

import atexit
import gc
import io
import os
import signal
import sys
import time


def main() -> None:
    interrupts = _Interrupts()
    _mend_streams()
    # Python's last collections would walk all that the imports made, only to exit.
    atexit.register(gc.freeze)
    # Imports and models make many objects and little garbage; each collection stalls every device.
    gc.set_threshold(250_000)
    from orchestrator.cli.app import app
    from orchestrator.cli.console import say
    from orchestrator.schema.errors import OrchError

    try:
        interrupts.has_work = True
        app(prog_name="orch")
    except (OrchError, OSError) as error:
        from orchestrator.system.files import explained

        say(f"error: {explained(error)}")
        sys.exit(error.exit_status if isinstance(error, OrchError) else 1)
    except (KeyboardInterrupt, Exception):
        # A library that is interrupted while it loads may raise an error of its own instead.
        if not interrupts.cause:
            raise
        sys.exit(130)
    finally:
        interrupts.has_work = False
        if interrupts.cause:
            say(f"Interrupted by {interrupts.cause}.")


class _Interrupts:
    """Makes SIGTERM and SIGHUP act as Ctrl-C does."""

    def __init__(self) -> None:
        self.cause: str | None = None
        self.has_work = False
        self._deaf_until = 0.0
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(stop) is not signal.SIG_IGN:
                signal.signal(stop, self._receive)

    def _receive(self, number: int, frame: object) -> None:
        # `timeout` and systemd send two signals at once; the second would cut the tidying short.
        if time.monotonic() < self._deaf_until:
            return
        if not self.has_work:
            os._exit(130)
        self._deaf_until = time.monotonic() + 1
        self.cause = "Ctrl-C" if number == signal.SIGINT else signal.Signals(number).name
        raise KeyboardInterrupt


def _mend_streams() -> None:
    """Reopens a stream that was closed, as by `2>&-`, or the next file would get its number."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), "w"))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A cron job's locale may have no µ.
