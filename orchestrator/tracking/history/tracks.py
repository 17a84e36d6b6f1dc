"""From summaries of runs to each case's history, with what changed at each step."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import TypeVar, cast

from orchestrator.devices.hardware import Description, Difference, kind_among, told_apart
from orchestrator.results.selection import Selection
from orchestrator.schema.case import Case
from orchestrator.schema.errors import InputError, suggest
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.results import Status
from orchestrator.tracking.history.change_points import MIN_RUNS, level_starts, scatter
from orchestrator.tracking.history.models import ChangePoint, History, Point, RunSummary
from orchestrator.tracking.history.summaries import iter_summaries

Shared = TypeVar("Shared", bound=Hashable)
_NOT_TRIED = ("skipped", "interrupted")


@dataclass
class _Track:
    case: Case
    hardware: int
    points: list[Point] = field(default_factory=list)
    failures: int = 0
    latest_status: Status = "ok"


def histories_of(
    summaries: Iterable[RunSummary], admits: Callable[[Case], bool], listen: Listener
) -> list[History]:
    """`summaries` come oldest first. Unlike hardware under one name becomes `NAME (1)`, ..."""
    tracks, kinds = _tracks(summaries, admits)
    for name in dict.fromkeys(track.case.device for track in tracks):
        if len(kinds[name]) > 1:
            each = told_apart(kinds[name])
            listen(Notice(f"{name} has been unlike hardware, with a history for each: {each}."))
    return [_history(track, len(kinds[track.case.device]) > 1) for track in tracks]


def _tracks(
    summaries: Iterable[RunSummary], admits: Callable[[Case], bool]
) -> tuple[list[_Track], dict[str, list[Description]]]:
    tracks: dict[Hashable, _Track] = {}
    admitted: dict[Hashable, bool] = {}
    kinds: dict[str, list[Description]] = defaultdict(list)
    # A device that did not answer is taken to be the one that last did.
    kind_of: dict[str, int] = defaultdict(int)
    pool: dict[Hashable, Hashable] = {}

    def shared(value: Shared) -> Shared:
        """One copy of what most nights repeat."""
        return cast(Shared, pool.setdefault(value, value))

    for run in summaries:
        for name, hardware in run.hardware.items():
            kind_of[name] = kind_among(kinds[name], hardware)
        for each in run.cases:
            key, kind = each.case.key, kind_of[each.case.device]
            if key not in admitted:
                admitted[key] = admits(each.case)
            if not admitted[key] or each.status in _NOT_TRIED:
                continue
            track = tracks.get((key, kind)) or tracks.setdefault(
                (key, kind), _Track(each.case, kind)
            )
            track.latest_status = each.status
            if each.median_ns is None:
                track.failures += 1
                continue
            time = each.median_ns, each.low_ns, each.high_ns
            state = shared(each.object_sha256), shared(each.build), shared(each.device)
            track.points.append(Point(run.run_id, run.started_at, run.commit, *time, *state))
    return list(tracks.values()), kinds


def _history(track: _Track, numbered: bool) -> History:
    case, points = track.case, track.points
    if numbered:
        case = case.model_copy(update={"device": f"{case.device} ({track.hardware + 1})"})
    times = [point.median_ns for point in points]
    rebuilt = {
        index
        for index, (old, new) in enumerate(pairwise(points), 1)
        if old.object_sha256 != new.object_sha256
    }
    edges = [0, *level_starts(times, _standard_error(points), rebuilt), len(times)]
    levels = [median(times[start:end]) for start, end in pairwise(edges)] if times else []
    return History(
        case=case,
        points=tuple(points),
        change_points=tuple(
            _change_point(points, index, before, after)
            for index, (before, after) in zip(edges[1:-1], pairwise(levels), strict=True)
        ),
        noise=scatter(times) if len(times) >= 2 * MIN_RUNS else None,
        failures=track.failures,
        latest_status=track.latest_status,
    )


def _standard_error(points: Sequence[Point]) -> float:
    """Runs cannot agree better than each knows its own time. A 95% interval is four errors wide."""
    widths = [(p.high_ns - p.low_ns) / p.median_ns for p in points if p.high_ns and p.low_ns]
    return median(widths) / 4 if widths else 0.0


def _change_point(points: Sequence[Point], index: int, before: float, after: float) -> ChangePoint:
    old, new = points[index - 1], points[index]
    is_code = old.object_sha256 != new.object_sha256
    old_traits, new_traits = (
        (("commit", point.commit or "none"), *point.build) if is_code else point.device
        for point in (old, new)
    )
    return ChangePoint(
        index=index,
        run_id=new.run_id,
        started_at=new.started_at,
        previous_run_id=old.run_id,
        before_ns=before,
        after_ns=after,
        ratio=after / before,
        cause="code" if is_code else "drift",
        differences=tuple(_differences(dict(old_traits), dict(new_traits))),
    )


def _differences(old: dict[str, str], new: dict[str, str]) -> Iterator[Difference]:
    for name in old | new:
        if old.get(name) != new.get(name):
            yield name, old.get(name) or "none", new.get(name) or "none"


def read_histories(results: Path, selection: Selection, listen: Listener) -> list[History]:
    stored: list[Case] = []
    users_own: set[str] = set()

    def admits(case: Case) -> bool:
        stored.append(case)
        return selection.admits(case)

    def noted(run: RunSummary) -> RunSummary:
        users_own.update(each.case.kernel for each in run.cases if run.subject == "kernels")
        return run

    histories = histories_of(map(noted, iter_summaries(results, listen)), admits, listen)
    if not stored:
        raise InputError(
            f"{results}: no readable run of a real device here, and emulated times have no "
            "history. Make one with orch run, or name another folder with --results DIR."
        )
    _check_names(selection, stored)
    if not histories:
        raise InputError(f"{results}: no run has measured such a case. Leave out an option.")
    own = [each for each in histories if each.case.kernel in users_own]
    if selection.kernels or len(own) in (0, len(histories)):
        return histories
    listen(Notice("The layers that orch model measured are left out. Name one with -k to see it."))
    return own


def _check_names(selection: Selection, stored: Sequence[Case]) -> None:
    choices = [
        *(("-d", "device", name, Selection(devices=[name])) for name in selection.devices),
        *(("-k", "kernel", name, Selection(kernels=[name])) for name in selection.kernels),
        *(
            ("--variant", "variant", name, Selection(variants=[name]))
            for name in selection.variants
        ),
    ]
    for option, kind, name, alone in choices:
        if not any(map(alone.admits, stored)):
            hint = suggest(name, {getattr(case, kind) for case in stored})
            raise InputError(f"{option} {name}: no such {kind} has times on real hardware. {hint}")
