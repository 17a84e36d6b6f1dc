"""The scheduled MLIR matmul after `orch tune`, beside one-thread OpenBLAS.

The four shapes share five minutes of tuning. Both sides' times include their packing.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.local import LocalBench
from benchmarks.matmul import beside_openblas
from benchmarks.targets import report
from orchestrator.schema.base import params_text
from orchestrator.schema.events import ignore
from orchestrator.schema.request import Request
from orchestrator.tune.lab import tune
from orchestrator.tune.search import Allowance

SHAPES = {
    (256, 256, 256): (60, 0.9),
    (383, 509, 251): (50, 0.75),
    (512, 512, 512): (60, 0.9),
    (1024, 1024, 1024): (120, 0.9),
}
"""M, N and K, with the seconds of tuning and the target."""


def main() -> bool:
    bench, figures = LocalBench(), []
    with TemporaryDirectory() as name:
        winners = Path(name, "tuned.yaml")
        for shape, (budget_s, target) in SHAPES.items():
            request = Request(
                kernels=("matmul_scheduled",),
                variants=("opt3_llc3",),
                params={name: (size,) for name, size in zip("MNK", shape, strict=True)},
                results=Path(name),
            )
            (row,) = tune(request, Allowance(budget_s, None, 0), winners, False, ignore).rows
            title = " × ".join(map(str, shape))
            print(f"{title}: {params_text(row.best or {})}, of {row.trials} in {row.seconds:.0f} s")
            ((built,),) = bench.build(request.model_copy(update={"tuned": str(winners)}))
            figures.append(beside_openblas(bench, built, title, target))
    return report(f"matmul_scheduled in FP32, tuned on {bench.facts.cpu_name}", "peer", figures)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
