"""The fragments that name places in the page. They are made of names alone, so a link that is
sent today leads to the same place in tomorrow's page."""

from typing import Literal
from urllib.parse import quote_plus

from orchestrator.schema.case import Case


def kernel_address(kernel: str) -> str:
    """Returns a fragment such as `kernel/vec_add`, whatever the kernel's sizes and variants."""
    return f"kernel/{_quoted(kernel)}"


def case_address(place: Literal["alarm", "history", "loop"], case: Case) -> str:
    """Returns a fragment such as `history/pi5/vec_add+N=1024/opt3_llc3/17.0.6`."""
    names = case.device, case.kernel_label, case.variant, case.llvm
    return "/".join([place, *map(_quoted, names)])


def _quoted(name: str) -> str:
    return quote_plus(name, safe="=", errors="replace")
