"""The scheduled MLIR matmul after `orch tune`, beside one-thread OpenBLAS.

The four shapes share five minutes of tuning. Both sides' times include their packing.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.kernel_speed.matmul import beside_openblas
from benchmarks.support.command import param_options, tune
from benchmarks.support.local import LocalBench
from benchmarks.support.size import IS_TINY, sized
from benchmarks.support.targets import report
from orchestrator.schema.base import params_text
from orchestrator.schema.request import Request

KERNEL, VARIANT = "matmul_scheduled", "opt3_llc3"
SHAPES = sized(
    {
        (256, 256, 256): ("--budget=60", 0.9),
        (383, 509, 251): ("--budget=50", 0.75),
        (512, 512, 512): ("--budget=60", 0.9),
        (1024, 1024, 1024): ("--budget=120", 0.9),
    },
    tiny={(64, 64, 64): ("--trials=2", 0.9)},
)
"""M, N and K, with the limit of their search and the target."""


def main() -> bool:
    bench, figures = LocalBench(), []
    with TemporaryDirectory() as name:
        folder = Path(name)
        for shape, (limit, target) in SHAPES.items():
            params = {name: (size,) for name, size in zip("MNK", shape, strict=True)}
            row = tune(folder, "-k", KERNEL, f"--variant={VARIANT}", limit, *param_options(params))
            title = " × ".join(map(str, shape))
            if not IS_TINY:
                best = params_text(row["best"])
                print(f"{title}: {best}, of {row['trials']} in {row['seconds']:.0f} s")
            winners = str(folder / "tuned.yaml")
            request = Request(kernels=(KERNEL,), variants=(VARIANT,), params=params, tuned=winners)
            ((built,),) = bench.build(request)
            figures.append(beside_openblas(bench, built, title, target))
    return report(f"{KERNEL} in FP32, tuned on {bench.facts.cpu_name}", "peer", figures)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
