"""The errors that reach users. Each message gives the subject, the fact and the next step."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

FAILED_ASSERTION = "a cf.assert failed"
"""How the line starts that an MLIR kernel prints before it aborts."""


class OrchError(Exception):
    """Printed as it is, with no traceback."""

    exit_status = 1


class InputError(OrchError):
    """A file or an argument is wrong, and nothing ran."""

    exit_status = 2


class ToolchainError(OrchError):
    """A tool could not be found or installed."""


class BuildError(OrchError):
    """A compiler or linker refused one build."""


class UnsupportedBuildError(BuildError):
    """The toolchain lacks a tool that this build needs, so its case is skipped."""


class MissingLibraryError(BuildError):
    """A library for the device could not be fetched."""


class StoreError(OrchError):
    """A result could not be written or read."""


class DeviceError(OrchError):
    """A device cannot be used."""


class LinkError(DeviceError):
    """The connection was refused, was cut or froze. Trying again may help."""


class AccessError(DeviceError):
    """The login or the host key was refused. Trying again cannot help."""


class DeadlineError(DeviceError):
    """The link is alive, but an operation on the device took too long."""


class BusyError(DeviceError):
    """Someone else holds the device, or its lock."""


class RevokedError(DeviceError):
    """The lab's scheduler has taken the device back."""


class ProtocolError(DeviceError):
    """The device sent something that cannot be trusted."""


class StoppedError(OrchError):
    """The user or the system asked `orch` to stop."""

    exit_status = 130


def suggest(word: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name: its nearest match, or else all the choices."""
    choices = sorted(known)
    by_lower_case = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[close[0]]}'?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none to choose from."


def first_problem(error: "ValidationError") -> str:
    problem = error.errors()[0]
    where = ".".join(map(str, problem["loc"]))
    return f"{where}: {problem['msg']}" if where else problem["msg"]
