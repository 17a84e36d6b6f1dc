"""What a scalar's text means as each type. Each reader raises ValueError if it means nothing."""

import math
import re
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def read_bool(text: str) -> bool:
    if (word := text.strip().lower()) not in _TRUTH:
        raise ValueError(text)
    return _TRUTH[word]


def read_number(text: str) -> int | float:
    """An int if written as one. A leading zero does not mean octal, as it did in YAML 1.1."""
    text = text.strip().replace("\u2212", "-")
    if re.fullmatch(r"[-+]?0[xX][0-9a-fA-F_]{1,32}", text):
        return int(text, 16)
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return int(text) if re.fullmatch(r"[-+]?[\d_]+", text) else number


def read_int(text: str) -> int:
    number = read_number(text)
    if number != int(number):
        raise ValueError(text)
    return int(Decimal(repr(number)))


READERS: dict[object, tuple[Callable[[str], object], str]] = {
    bool: (read_bool, "true or false"),
    float: (lambda text: float(read_number(text)), "a number such as 2.5 or 1e9"),
    int: (read_int, "a whole number"),
    date: (date.fromisoformat, "a date such as 2025-01-31"),
    datetime: (datetime.fromisoformat, "a time such as 2025-01-31T12:00:00Z"),
    Path: (Path, "a path"),
    str: (str, "text"),
}
"""Each type's reader, and its name in messages. In a union, the first that fits is taken."""
