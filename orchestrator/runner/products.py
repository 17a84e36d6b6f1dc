"""`orch build`: executables, IR and assembly for a profile, with no device."""

import re
from pathlib import Path

from orchestrator.devices.lab import status_of
from orchestrator.devices.targets import target_for_profile
from orchestrator.runner.builds import Builder, Built, Recipe
from orchestrator.runner.plan import Plan, case_of
from orchestrator.runner.product import Product
from orchestrator.schema.errors import BuildError
from orchestrator.schema.events import Listener, Progress
from orchestrator.schema.layout import file_name
from orchestrator.system.files import write_atomically
from orchestrator.toolchain.cpus import settle_cpu
from orchestrator.toolchain.harness.data import data_path
from orchestrator.toolchain.llvm import open_llvms


def build_plan(plan: Plan, profile: str | None, out: Path, listen: Listener) -> list[Product]:
    target, found = target_for_profile(profile)
    name = found.name if found and profile else "this-machine"
    llvms = open_llvms(plan.request.llvm, listen)
    target = settle_cpu(target, llvms)
    recipes = [recipe for subject in plan.subjects for recipe in subject.recipes(llvms)]
    products: list[Product] = []
    taken: set[str] = set()
    paths: dict[tuple[int, str, str], Path] = {}

    def written(built: Built) -> str:
        recipe = built.recipe
        key = (id(recipe.kernel), recipe.llvm.info.name, recipe.variant.name)
        if key not in paths:
            paths[key] = out / _unused(_relative_path(recipe, len(llvms) > 1), taken)
            _copy_out(built, paths[key])
        return str(paths[key])

    with Builder() as builder:
        futures = [builder.start(recipe, target) for recipe in recipes]
        for recipe, future in zip(recipes, futures, strict=True):
            listen(Progress(name, "building", len(products), len(recipes)))
            case = case_of(name, recipe)
            try:
                built = future.result()
            except BuildError as error:
                products.append(Product(case=case, status=status_of(error), message=str(error)))
            else:
                products.append(
                    Product(
                        case=case,
                        status="ok",
                        build=built.compiled.build,
                        executable=written(built),
                        oracle=written(built.oracle) if built.oracle else None,
                    )
                )
    return products


def _relative_path(recipe: Recipe, name_llvm: bool) -> str:
    folder = recipe.kernel.label + (f" llvm {recipe.llvm.info.name}" if name_llvm else "")
    parts = (folder.replace("=", ""), recipe.variant.name)
    return "/".join(re.sub(r"[^\w.]+", "-", part).strip("-.")[:120] or "_" for part in parts)


def _unused(path: str, taken: set[str]) -> str:
    """Two names can become one once they are made safe, or on a Mac's disk."""
    while path.lower() in taken:
        path += "_"
    taken.add(path.lower())
    return path


def _copy_out(built: Built, executable: Path) -> None:
    compiled = built.compiled
    copies = {
        "": built.executable,
        ".ll": compiled.ir,
        ".s": compiled.assembly,
        ".o": compiled.object,
    }
    for suffix, source in copies.items():
        write_atomically(executable.with_name(executable.name + suffix), source.read_bytes())
    executable.chmod(0o755)
    for sha256 in built.recipe.layout.data:
        write_atomically(executable.with_name(file_name(sha256)), data_path(sha256).read_bytes())
