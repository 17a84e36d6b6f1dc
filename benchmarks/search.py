"""How well `orch tune` searches: against a space measured in full, and where nothing is to gain."""

import sys
from collections.abc import Sequence
from itertools import product
from math import comb
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import yaml

from benchmarks.local import LocalBench
from benchmarks.targets import Figure, report
from orchestrator.display.units import percent
from orchestrator.kinds.benchmark import Built
from orchestrator.results.statistics import paired_ratio
from orchestrator.schema.events import ignore
from orchestrator.schema.request import Request
from orchestrator.system.operation import workers
from orchestrator.toolchain.cpus import settle_cpu
from orchestrator.tune.candidates import tasks_of
from orchestrator.tune.lab import tune
from orchestrator.tune.models import Result
from orchestrator.tune.search import Allowance
from orchestrator.workspace.inventory.load import inventory_of
from tests.support.kernels import write_kernel
from tests.support.ssh.sshd import Sshd

SEEDS, NEAR, EQUAL_SEARCHES = 10, 1.05, 20
# Every point has code of its own at this size.
PARAMS = dict.fromkeys("MNK", (256,)) | {
    "COLUMNS": (16, 32, 64),
    "PANELS": (1, 2, 4),
    "BLOCK_K": (64, 128, 256),
}
SALTED = """
#define TEXT(number) #number
#define SKIP(bytes) ".text\\n.skip 16 * " TEXT(bytes)
__asm__(SKIP(SALT));
__attribute__((used, retain)) const int salt = SALT;
void salted(float *a, float *c) { for (long i = 0; i < N; i++) c[i] = 2 * a[i]; }
"""
Point = tuple[object, ...]


def main() -> bool:
    bench = LocalBench()
    request = Request(kernels=("matmul_scheduled",), params=PARAMS)
    truth = _in_full(bench, request)
    with TemporaryDirectory() as name, Sshd(Path(name, "server")) as server:
        hosts = Path(name, "lab.yaml")
        hosts.write_text(yaml.safe_dump({"devices": {"far": server.device("far")}}))
        over_ssh = request.model_copy(update={"hosts": str(hosts)})
        rows = [_search(over_ssh, len(truth) // 10, seed) for seed in range(SEEDS)]
        logins = server.log.read_text().count("Accepted publickey")
        keys = {"params": {"N": 1024, "SALT": 0}, "space": {"SALT": {"low": 0, "high": 19}}}
        salted = Request(kernels=(str(write_kernel(Path(name), "salted", text=SALTED, **keys)),))
        equal = [_search(salted, None, seed) for seed in range(EQUAL_SEARCHES)]
    assert not any(row.identical or row.failed for row in equal)
    wins = sum(row.beats_defaults for row in equal)
    busy = median((row.measuring_seconds or 0) / (row.seconds or 1) for row in rows)
    figures = [
        *_quality(rows, truth),
        Figure(
            "wins claimed among equals", f"{wins} of {len(equal)}", "", "", "at most 1", wins <= 1
        ),
        Figure("logins a search", f"{logins / SEEDS:g}", "", "", "1", logins == SEEDS),
        Figure("its time spent measuring", percent(busy), "", "", "at least 80%", busy >= 0.8),
    ]
    return report(f"Searches of {len(truth)} points on {bench.facts.cpu_name}", "random", figures)


def _in_full(bench: LocalBench, request: Request) -> dict[Point, float]:
    """Each point's time over the best's. The nearer to the best, the more rounds it gets."""
    (task,) = tasks_of(request, inventory_of(request), ignore)
    every = (dict(zip(task.axes, point, strict=True)) for point in product(*task.axes.values()))
    points, target = [*filter(task.admits, every)], settle_cpu(bench.native, [task.llvm])
    with workers() as pool:
        built = pool.map(lambda values: task.build(values, target), points)
        builds = {tuple(values.values()): each for values, each in zip(points, built, strict=True)}
    # Like code suffers alike from a neighbour, so all are paired with one of the fast points.
    pilot = [*builds.values()][::16]
    ratios = _ratios(bench, pilot[0], pilot, 5)
    anchor, costs = pilot[ratios.index(min(ratios))], dict.fromkeys(builds, 1.0)
    for count, rounds in ((len(builds), 5), (200, 15), (80, 45)):
        near = sorted(costs, key=costs.__getitem__)[:count]
        ratios = _ratios(bench, anchor, [builds[point] for point in near], rounds)
        costs |= dict(zip(near, ratios, strict=True))
    least = min(costs[point] for point in near)
    return {point: cost / least for point, cost in costs.items()}


def _ratios(bench: LocalBench, anchor: Built, others: list[Built], rounds: int) -> list[float]:
    groups = [[anchor, *others[at : at + 8]] for at in range(0, len(others), 8)]
    return [
        paired_ratio(outcome.launches, result.outcomes[0].launches).value
        for result in bench.measure(groups, rounds)
        for outcome in result.outcomes[1:]
    ]


def _search(request: Request, trials: int | None, seed: int) -> Result:
    """In a folder of its own, so that it learns nothing from another."""
    with TemporaryDirectory() as name:
        request = request.model_copy(update={"results": Path(name)})
        winners = Path(name, "tuned.yaml")
        (row,) = tune(request, Allowance(None, trials, seed), winners, False, ignore).rows
    if row.status != "ok":
        raise RuntimeError(row.message)
    return row


def _quality(rows: Sequence[Result], truth: dict[Point, float]) -> list[Figure]:
    """Random search is credited with perfect measurements, so its figures are exact."""
    ends = [truth.get(tuple((row.best or {}).values()), float("inf")) for row in rows]
    hits, ordered, tries = sum(end <= NEAR for end in ends), sorted(truth.values()), rows[0].trials

    def chance(among: int) -> float:
        return 1 - comb(len(truth) - among, tries) / comb(len(truth), tries)

    near = sum(cost <= NEAR for cost in ordered)
    usual = next(cost for rank, cost in enumerate(ordered, 1) if chance(rank) >= 0.5)
    return [
        Figure(
            f"searches of {tries} that end among the {near} within 5%",
            f"{hits} of {len(rows)}",
            f"{len(rows) * chance(near):.1f} of {len(rows)}",
            "",
            "at least 9",
            hits >= 9,
        ),
        Figure("the median end, over the best", f"{median(ends):.3f}×", f"{usual:.3f}×", ""),
    ]


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
