"""The boards that dropped out of a pool. No case shows them, as the other boards did their work."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from orchestrator.tracking.history.models import RunSummary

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


class FirstRun(NamedTuple):
    run_id: str
    started_at: datetime


def down_since(before: Mapping[str, FirstRun], run: RunSummary) -> dict[str, FirstRun]:
    """Returns, for each board that is down after a run, the first run in a row that it missed.

    `before` is the answer for the run before. A run that does not use a pool says nothing of it.
    """
    used = {each.case.device for each in run.cases}
    boards = {board: first for board, first in before.items() if board.split("/")[0] not in used}
    for dropout in dropouts_of(run.notices):
        boards[dropout.board] = before.get(dropout.board, FirstRun(run.run_id, run.started_at))
    return boards
