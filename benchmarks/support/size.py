"""Whether a section runs in full, or in the tiny form that only checks that it works."""

import os
from typing import TypeVar

TINY_VARIABLE = "ORCH_BENCH_TINY"
IS_TINY = os.environ.get(TINY_VARIABLE) == "1"

Full = TypeVar("Full")
Tiny = TypeVar("Tiny")


def sized(full: Full, *, tiny: Tiny) -> Full | Tiny:
    """Returns the value for the form that is running."""
    return tiny if IS_TINY else full


def calibrate_in_full() -> None:
    """Overrides a user's `ORCH_CALIBRATION=quick`, whose ceilings are too rough to be judged."""
    if not IS_TINY:
        os.environ.pop("ORCH_CALIBRATION", None)
