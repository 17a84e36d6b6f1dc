"""From `-k`, `--param` and `--dtype` to the kernels of a run."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import prod
from pathlib import Path
from types import MappingProxyType

from orchestrator.schema.base import DType, Params
from orchestrator.schema.errors import InputError, suggest
from orchestrator.schema.kernel import Kernel
from orchestrator.workspace.kernels.bare_mlir import MlirFile, UnparsedError
from orchestrator.workspace.kernels.lookup import ALL, find_kernel, known_kernels, name_of
from orchestrator.workspace.kernels.manifest import Manifest
from orchestrator.workspace.kernels.sources import Normalise

MAX_KERNELS = 1000
"""Each size and dtype counts as one."""

Sweeps = Mapping[str, Sequence[int | float]]


def load_kernels(
    names: Sequence[str],
    sweeps: Sweeps = MappingProxyType({}),
    dtypes: Sequence[DType] = (),
    normalise: Normalise | None = None,
    match: bool = True,
    keep_unparsed: bool = False,
) -> tuple[Kernel, ...]:
    """A bare .mlir file needs `normalise`. With `match`, it also checks manifests' `args`.

    With `keep_unparsed`, a bare file that no LLVM reads is a kernel that fails to build, so that it
    costs no other. With no other, it is still an error.
    """
    unparsed: list[UnparsedError] = []
    chosen: list[tuple[Manifest | MlirFile, DType]] = []
    offered: list[DType] = []
    for path, every_dtype in _find(names).items():
        is_bare = path.suffix.lower() == ".mlir"
        matching = normalise if match else None
        try:
            recipe = (
                MlirFile(path, normalise) if is_bare and normalise else Manifest(path, matching)
            )
        except UnparsedError as error:
            unparsed.append(error)
            continue
        own = recipe.dtypes
        offered += own
        wanted = dtypes or (own if every_dtype else own[:1])
        chosen += [(recipe, dtype) for dtype in own if dtype in wanted]
    if unparsed and not (chosen and keep_unparsed):
        raise unparsed[0]
    if offered and not chosen:
        raise InputError(
            f"--dtype {','.join(dtypes)}: no chosen kernel comes in that type. "
            f"Choose from: {', '.join(dict.fromkeys(offered))}."
        )
    _check_sweeps(sweeps, [recipe.params for recipe, _ in chosen])
    kernels = tuple(
        recipe.kernel(params, dtype)
        for recipe, dtype in chosen
        for params in _points(recipe.params, sweeps)
    )
    return (*kernels, *(error.kernel for error in unparsed))


def _find(names: Sequence[str]) -> dict[Path, bool]:
    """Each kernel's file, and whether `all` asked for it."""
    found: dict[Path, bool] = {}
    for name in names:
        if name.lower() == ALL:
            found |= dict.fromkeys(known_kernels().values(), True)
        else:
            found.setdefault(find_kernel(name, Path()), False)
    by_name: dict[str, Path] = {}
    for path in found:
        if (other := by_name.setdefault(name_of(path), path)) != path:
            raise InputError(
                f"{other} and {path} are both called '{name_of(path)}', so their results would "
                "be mixed. Rename one, or run them apart."
            )
    return found


def _check_sweeps(sweeps: Sweeps, defaults: list[Params]) -> None:
    known = {name for params in defaults for name in params}
    for name in sweeps:
        if name not in known:
            hint = suggest(name, known) if known else "Add 'params' to a kernel.yaml first."
            raise InputError(f"--param {name}: no chosen kernel has this param. {hint}")
    count = sum(prod(len(set(sweeps.get(name, [0]))) for name in params) for params in defaults)
    if count > MAX_KERNELS:
        raise InputError(
            f"These kernels, dtypes and params make {count:,} combinations, and the limit is "
            f"{MAX_KERNELS:,}. Sweep fewer values, or split the run."
        )


def _points(defaults: Params, sweeps: Sweeps) -> Iterator[Params]:
    # A param that is a float stays one: `2` is no f32 constant to MLIR.
    axes = [
        dict.fromkeys(
            float(value) if isinstance(default, float) else value
            for value in sweeps.get(name) or [default]
        )
        for name, default in defaults.items()
    ]
    return (dict(zip(defaults, point, strict=True)) for point in product(*axes))
