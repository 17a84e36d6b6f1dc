"""A real kernel whose time can be set, and real runs of it with no command's start-up cost."""

import shutil
from pathlib import Path

from orchestrator.runner.run import run
from orchestrator.schema.request import Request

FAST, SLOW = 2000, 8000
_CHAIN = Path(__file__).parent / "chain"


def write_kernel(parent, steps=FAST, factor=2, extra=""):
    """`factor` other than 2 makes it wrong. Returns its folder."""
    folder = shutil.copytree(_CHAIN, parent / "chain", dirs_exist_ok=True)
    source = folder / "chain.c"
    source.write_text(
        f"#define STEPS {steps}\n#define FACTOR {factor}\n{source.read_text()}{extra}"
    )
    return folder


def request_for(kernel, results, **fields):
    defaults = {"kernels": (str(kernel),), "variants": ("opt3_llc3",), "budget_s": 0.01}
    return Request(results=results, **defaults | fields)


def measure(kernel, results, **fields):
    """Returns the run's folder."""
    return run(request_for(kernel, results, **fields)).path
