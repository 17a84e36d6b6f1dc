"""From `-k`, `--param` and `--dtype` to the kernels and programs of a run."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import prod
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from orchestrator.kinds.kernel.bare_mlir import MlirFile, UnparsedError
from orchestrator.kinds.kernel.manifest import Manifest
from orchestrator.kinds.program.manifest import Executable, ProgramManifest
from orchestrator.schema.base import DType, Params, Value
from orchestrator.schema.errors import InputError, suggest
from orchestrator.schema.kernel import Kernel
from orchestrator.workspace.kernels.lookup import ALL, MANIFEST_NAMES, Found, find_all, name_of
from orchestrator.workspace.kernels.sources import Normalise
from orchestrator.workspace.params.values import conformed, fits, is_word
from orchestrator.workspace.variants import Subject

MAX_KERNELS = 1000
"""Each size, dtype and number of threads counts as one."""

Sweeps = Mapping[str, Sequence[Value]]
_Definition = Manifest | MlirFile | ProgramManifest | Executable


class Point(NamedTuple):
    """A kernel or program at one size, dtype and number of threads, before it is filled in."""

    definition: _Definition
    params: Params
    dtype: DType | None
    threads: int

    def subject(self, values: Params | None = None) -> Subject:
        """With `values` in place of some params'."""
        return self.definition.at(self.params | (values or {}), self.dtype, self.threads)


def load_kernels(
    names: Sequence[str],
    sweeps: Sweeps = MappingProxyType({}),
    dtypes: Sequence[DType] = (),
    normalise: Normalise | None = None,
    match: bool = True,
    keep_unparsed: bool = False,
) -> tuple[Kernel, ...]:
    """For what takes no programs. Those in a folder of kernels are passed over."""
    points, unparsed = load_points(names, sweeps, dtypes, normalise, match, keep_unparsed)
    subjects = [*(point.subject() for point in points), *unparsed]
    if kernels := tuple(each for each in subjects if isinstance(each, Kernel)):
        return kernels
    raise InputError(
        f"{subjects[0].name} is a whole program, and this takes a kernel. Measure it with orch run."
    )


def load_points(
    names: Sequence[str],
    sweeps: Sweeps = MappingProxyType({}),
    dtypes: Sequence[DType] = (),
    normalise: Normalise | None = None,
    match: bool = True,
    keep_unparsed: bool = False,
    threads: Sequence[int] = (),
) -> tuple[list[Point], list[Kernel]]:
    """A bare .mlir file needs `normalise`. With `match`, it also checks manifests' `args`.

    With `keep_unparsed`, a bare file that no LLVM reads is given apart, as a kernel that fails to
    build, so that it costs no other. With no other, it is still an error.
    """
    unparsed: list[UnparsedError] = []
    chosen: list[tuple[_Definition, DType | None]] = []
    offered: list[DType | None] = []
    for found, every_dtype in _find(names).items():
        try:
            definition = _definition(found, normalise, match)
        except UnparsedError as error:
            unparsed.append(error)
            continue
        own = definition.dtypes
        offered += own
        wanted = dtypes or (own if every_dtype else own[:1])
        chosen += [(definition, dtype) for dtype in own if dtype in wanted]
    if unparsed and not (chosen and keep_unparsed):
        raise unparsed[0]
    if offered and not chosen:
        choices = ", ".join(dict.fromkeys(filter(None, offered)))
        fix = f"Choose from: {choices}." if choices else "Programs have none, so leave it out."
        raise InputError(f"--dtype {','.join(dtypes)}: no chosen kernel comes in that type. {fix}")
    if max(threads, default=1) > 1 and not any(each.is_threaded for each, _ in chosen):
        raise InputError(
            "--threads: no chosen kernel or program uses threads. Say so in its manifest, with "
            "'threads: openmp' or 'threads: own'."
        )
    counts = [(each, dtype, n) for each, dtype in chosen for n in _counts(each, threads)]
    _check_sweeps(sweeps, [each.params for each, _, _ in counts])
    points = [
        Point(each, params, dtype, count)
        for each, dtype in chosen
        for params in _points(each.params, sweeps)
        for count in _counts(each, threads)
    ]
    return points, [error.kernel for error in unparsed]


def _definition(found: Found, normalise: Normalise | None, match: bool) -> _Definition:
    if found.is_program:
        return ProgramManifest(found) if found.path.name in MANIFEST_NAMES else Executable(found)
    if found.path.suffix.lower() == ".mlir" and normalise:
        return MlirFile(found.path, normalise)
    return Manifest(found.path, normalise if match else None)


def _counts(definition: _Definition, threads: Sequence[int]) -> Sequence[int]:
    return sorted(set(threads)) if threads and definition.is_threaded else [1]


def _find(names: Sequence[str]) -> dict[Found, bool]:
    """Each one's file, and whether `all` asked for it."""
    found: dict[Found, bool] = {}
    for name in names:
        for each in find_all(name, Path()):
            found[each] = found.get(each, False) or name.lower() == ALL
    by_name: dict[str, Found] = {}
    for each in found:
        if (other := by_name.setdefault(name := name_of(each.path), each)) != each:
            raise InputError(
                f"{other.path} and {each.path} are both called '{name}', so their results would "
                "be mixed. Rename one, or run them apart."
                if other.path != each.path
                else f"{name} is chosen twice. Name the whole program, or one of its benchmarks."
            )
    return found


def _check_sweeps(sweeps: Sweeps, defaults: list[Params]) -> None:
    known = {name for params in defaults for name in params}
    for name in sweeps:
        if name not in known:
            hint = suggest(name, known) if known else "Add 'params' to a kernel.yaml first."
            raise InputError(f"--param {name}: no chosen kernel has this param. {hint}")
        for value, params in product(sweeps[name], (own for own in defaults if name in own)):
            if not fits(value, params[name]):
                raise InputError(
                    f"--param {name}={value}: '{value}' is not a number. Write it like 4096 or 0.5."
                )
            if isinstance(value, str) and not is_word(value):
                raise InputError(f"--param {name}: give words of up to 100 printable characters.")
    count = sum(prod(len(set(sweeps.get(name, [0]))) for name in params) for params in defaults)
    if count > MAX_KERNELS:
        raise InputError(
            f"These kernels, dtypes and params make {count:,} combinations, and the limit is "
            f"{MAX_KERNELS:,}. Sweep fewer values, or split the run."
        )


def _points(defaults: Params, sweeps: Sweeps) -> Iterator[Params]:
    axes = [
        dict.fromkeys(conformed(value, default) for value in sweeps.get(name) or [default])
        for name, default in defaults.items()
    ]
    return (dict(zip(defaults, point, strict=True)) for point in product(*axes))
