"""The best of each sweep: the fastest among equal workloads, then the best rate among sizes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from orchestrator.results.models import Best, Row
from orchestrator.results.statistics import overlap
from orchestrator.schema.base import Estimate, grouped


def best_of(rows: Sequence[Row]) -> tuple[Best, ...]:
    """Emulated times pick no winner."""
    real = (row for row in rows if row.median_ns and not row.emulated)
    sweeps = grouped(real, lambda r: (r.device, r.kernel, r.dtype, r.variant, r.llvm))
    return tuple(best for sweep in sweeps.values() for best in _winners(sweep))


def _winners(sweep: list[Row]) -> Iterator[Best]:
    sizes = grouped(sweep, lambda r: (r.work, r.moved_bytes, r.working_set_bytes)).values()
    for equal in sizes:
        if len(equal) > 1:
            yield _best(equal, equal, "time", lambda row: 1)
    if len(sizes) > 1:
        fastest = [min(equal, key=lambda row: row.median_ns or 0) for equal in sizes]
        if all(row.work for row in fastest):
            yield _best(sweep, fastest, "rate", lambda row: row.work or 1)
        elif all(row.moved_bytes for row in fastest):
            yield _best(sweep, fastest, "rate", lambda row: row.moved_bytes or 1)


def _best(
    among: list[Row],
    finalists: list[Row],
    by: Literal["time", "rate"],
    amount: Callable[[Row], int],
) -> Best:
    def cost(row: Row) -> Estimate:
        assert row.median_ns
        low, high = (ns and ns / amount(row) for ns in (row.low_ns, row.high_ns))
        return Estimate(row.median_ns / amount(row), low, high)

    winner, *others = sorted(finalists, key=lambda row: cost(row).value)
    assert winner.median_ns
    calls_per_s = 1e9 / winner.median_ns
    return Best(
        **dict(winner.case),
        by=by,
        among=tuple(row.params for row in among),
        median_ns=winner.median_ns,
        work_per_s=winner.work * calls_per_s if winner.work else None,
        bytes_per_s=(winner.moved_bytes or 0) * calls_per_s,
        ties=tuple(row.params for row in others if overlap(cost(winner), cost(row))),
    )
