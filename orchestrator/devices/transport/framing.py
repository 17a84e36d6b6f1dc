"""What is sent to a waiting shell, and how the script's own output is found in the answer."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from orchestrator.schema.errors import DeviceError

BOOTSTRAP = 'read -r line && eval "$line"'
"""`read` takes one line and no more, so data can follow it without a round trip.

In single quotes this means the same to sh, zsh, fish and tcsh.
"""

SCRIPTS = Path(__file__).parents[1] / "scripts"
MAX_NOISE_BYTES = 1 << 20
# Hiding shorter words, such as `-c` or `3`, would only garble the text around them.
_SHORTEST_SECRET = 6


def shell_script(name: str, **variables: object) -> str:
    """Returns a file of `SCRIPTS` after its variables. `read` is slow, so comments go."""
    lines = map(str.strip, (SCRIPTS / f"{name}.sh").read_text().splitlines())
    assignments = (f"{key}={shlex.quote(str(value))}" for key, value in variables.items())
    return "\n".join([*assignments, *(line for line in lines if not line.startswith("#"))])


def one_line(script: str) -> bytes:
    """Encodes a script so that `BOOTSTRAP` runs it, and only if all of it arrives."""
    quoted = shlex.quote(script).replace("\n", """'"$nl"'""")
    # A newline is the third character of IFS. Asking printf for one would cost a fork.
    return os.fsencode(f"nl=${{IFS#??}}; eval {quoted}\n")


class Frame:
    """What one stream carries between two marks. The second is followed by the exit status."""

    def __init__(self, mark: str) -> None:
        self._mark = re.compile(rf"{mark}(\d*)\n".encode())
        self.text = bytearray()
        """Until it has opened, what the login shell printed."""
        self.opened = False
        self.status: int | None = None

    def feed(self, data: bytes) -> None:
        if self.status is not None:
            return
        start = len(self.text) - 2 * len(self._mark.pattern)  # A mark may come in two pieces.
        self.text += data
        if not self.opened and (found := self._mark.search(self.text, start)):
            self.opened, self.text, start = True, self.text[found.end() :], 0
        if found := self._mark.search(self.text, start):
            self.status, self.text = int(found[1] or 0), self.text[: found.start()]
        if not self.opened and len(self.text) > MAX_NOISE_BYTES:
            raise DeviceError(
                "The login shell printed more than 1 MiB. "
                "Make its start-up files quiet when there is no terminal."
            )

    def take_line(self) -> bytes | None:
        if not self.opened or (end := self.text.find(b"\n")) < 0:
            return None
        line = bytes(self.text[:end])
        del self.text[: end + 1]
        return line


def last_words(output: bytes | bytearray, lines: int = 3) -> str:
    """Returns the end of a program's output, made fit for one line of a message."""
    kept = [line.strip() for line in output[-2000:].decode(errors="replace").splitlines()]
    text = "; ".join([line for line in kept if line][-lines:])
    return "".join(c if c.isprintable() else "?" for c in text)[-400:].rstrip(".")


def without_arguments(text: str, command: Sequence[str]) -> str:
    """Hides a command's arguments in a text.

    They may hold a token, and a program that refuses one tends to quote it.
    """
    parts = {part for word in command[1:] for part in (word, word.partition("=")[2])}
    for part in sorted(parts, key=len, reverse=True):
        if len(part) < _SHORTEST_SECRET:
            break
        text = text.replace(part, "***")
        # The device keeps only the start of what was printed, which may end inside an argument.
        for length in range(min(len(part), len(text)), _SHORTEST_SECRET - 1, -1):
            if text.endswith(part[:length]):
                text = text[:-length] + "***"
                break
    return text
