"""Kernels alone, for the commands that read a kernel's code or count its work."""

from collections.abc import Sequence
from types import MappingProxyType

from orchestrator.display.units import listed
from orchestrator.kinds.kernel.benchmark import KernelBenchmark
from orchestrator.kinds.kernel.kind import KIND
from orchestrator.kinds.kind import Reading
from orchestrator.kinds.points import MOST_NAMED, Sweeps, find_named, load_points
from orchestrator.kinds.registry import kind_of
from orchestrator.schema.base import DType
from orchestrator.schema.errors import InputError
from orchestrator.schema.events import Listener, Notice, ignore
from orchestrator.schema.kernel import Kernel
from orchestrator.schema.request import Request
from orchestrator.workspace.kernels.lookup import name_of
from orchestrator.workspace.kernels.sources import Normalise


def load_kernels(
    names: Sequence[str],
    sweeps: Sweeps = MappingProxyType({}),
    dtypes: Sequence[DType] = (),
    normalise: Normalise | None = None,
    match: bool = True,
    keep_unparsed: bool = False,
    listen: Listener = ignore,
) -> tuple[Kernel, ...]:
    """Returns the kernels among `names`. Other kinds are refused, or left out with a notice."""
    files = find_named(names)
    kernels = {found: every for found, every in files.items() if kind_of(found) is KIND}
    others = [found for found in files if found not in kernels]
    if not kernels:
        name, kind = name_of(others[0].path), kind_of(others[0])
        raise InputError(
            f"{name} is a whole {kind.name}, and this takes a kernel. "
            f"Measure it with {kind.command}."
        )
    if others:
        left_out = listed([name_of(found.path) for found in others], most=MOST_NAMED)
        listen(Notice(f"This takes only kernels, so it leaves out {left_out}."))
    params = {name: tuple(values) for name, values in sweeps.items()}
    reading = Reading(Request(params=params, dtypes=tuple(dtypes)), normalise, match, listen)
    benchmarks = (point.benchmark() for point in load_points(kernels, reading, keep_unparsed))
    return tuple(each.kernel for each in benchmarks if isinstance(each, KernelBenchmark))
