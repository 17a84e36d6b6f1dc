"""The boards that dropped out of a pool. No case shows them, as the other boards did their work."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_NOTICE = re.compile(r"(?P<board>(?P<pool>[^/]+)/.+?) dropped out of its pool: ")


class Dropout(NamedTuple):
    pool: str
    board: str
    """Its label, such as `pi/a`."""
    notice: str


def dropouts_of(notices: Iterable[str]) -> list[Dropout]:
    """Returns the dropouts that a run's notices tell of."""
    matches = filter(None, map(_NOTICE.match, notices))
    return [Dropout(match["pool"], match["board"], match.string) for match in matches]
