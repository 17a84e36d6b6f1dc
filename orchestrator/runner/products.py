"""`orch build`: executables, IR and assembly for a profile, with no device."""

import re
from dataclasses import dataclass
from pathlib import Path

from orchestrator.devices.jobs import Outcome, outcome_of_error
from orchestrator.runner.benchmark import Built, Recipe, building
from orchestrator.runner.plan import make_plan, without_device
from orchestrator.schema.build import Build
from orchestrator.schema.errors import BuildError
from orchestrator.schema.events import Listener, Progress
from orchestrator.schema.results import Case, Request
from orchestrator.system.files import write_atomically


@dataclass(frozen=True)
class Product:
    case: Case
    """Its device is the profile's name."""
    outcome: Outcome
    build: Build | None = None
    executable: str | None = None
    oracle: str | None = None
    """For a kernel with no reference, the executable whose outputs count as right."""


def build_all(request: Request, profile: str | None, out: Path, listen: Listener) -> list[Product]:
    plan = make_plan(request)
    name, target, llvms = without_device(profile, request.llvm, listen)
    recipes = [recipe for benchmark in plan.benchmarks for recipe in benchmark.recipes(llvms)]
    products: list[Product] = []
    paths: dict[Recipe, Path] = {}
    taken: set[str] = set()

    def written(built: Built) -> str:
        if (recipe := built.recipe) not in paths:
            paths[recipe] = out / _unused(_relative_path(recipe, len(llvms) > 1), taken)
            _copy_out(built, paths[recipe])
        return str(paths[recipe])

    with building() as start:
        for recipe, future in [(recipe, start((recipe, target))) for recipe in recipes]:
            listen(Progress(name, "building", len(products), len(recipes)))
            try:
                built = future.result()
            except BuildError as error:
                products.append(Product(recipe.case(name), outcome_of_error(error)))
                continue
            executable = written(built)
            oracle = written(built.oracle) if built.oracle else None
            products.append(
                Product(recipe.case(name), Outcome("ok"), built.build, executable, oracle)
            )
    return products


def _relative_path(recipe: Recipe, name_llvm: bool) -> str:
    folder = recipe.benchmark.label + (f" llvm {recipe.llvm.info.name}" if name_llvm else "")
    parts = (folder.replace("=", ""), recipe.variant.name)
    return "/".join(re.sub(r"[^\w.]+", "-", part).strip("-.")[:120] or "_" for part in parts)


def _unused(path: str, taken: set[str]) -> str:
    """Two names can become one once they are made safe, or on a Mac's disk."""
    while path.lower() in taken:
        path += "_"
    taken.add(path.lower())
    return path


def _copy_out(built: Built, executable: Path) -> None:
    stages = {"": built.contender.executable, **built.stages}
    copies = {executable.name + suffix: source for suffix, source in stages.items()}
    for name, source in {**copies, **built.contender.files}.items():
        write_atomically(executable.with_name(name), source.read_bytes())
    executable.chmod(0o755)
