"""Builds kernels into executables in parallel, each once however many devices ask for it."""

import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from types import TracebackType
from typing import Self

from orchestrator.devices.jobs import Contender
from orchestrator.runner.record import contender_of
from orchestrator.schema.build import Target
from orchestrator.schema.errors import BuildError
from orchestrator.schema.kernel import Kernel
from orchestrator.schema.layout import Layout
from orchestrator.schema.variant import STANDARD_VARIANTS, Variant
from orchestrator.system.process import stop_all
from orchestrator.toolchain.compile.kernel import Compiled, compile_kernel
from orchestrator.toolchain.eviction import evict_unused
from orchestrator.toolchain.harness.data import data_path
from orchestrator.toolchain.harness.link import link_kernel
from orchestrator.toolchain.llvm import Llvm


@dataclass(frozen=True)
class Recipe:
    """What to build, for whichever target."""

    kernel: Kernel
    layout: Layout
    variant: Variant
    llvm: Llvm


@dataclass(frozen=True)
class Built:
    recipe: Recipe
    compiled: Compiled
    executable: Path
    oracle: "Built | None" = None
    """For a kernel with no reference, the build to check against."""

    def contender(self, partner: int | None = None) -> Contender:
        oracle = self.oracle.executable if self.oracle else None
        return replace(
            contender_of(self.executable, self.recipe.layout, data_path, oracle), partner=partner
        )


class Builder:
    """A context manager. A future's error is a BuildError if it concerns that build alone."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="build")
        self._started: dict[tuple[int, Target], tuple[Recipe, Future[Built]]] = {}
        self._lock = threading.Lock()

    def start(self, recipe: Recipe, target: Target) -> Future[Built]:
        key = (id(recipe), target)
        with self._lock:
            if key not in self._started:
                self._started[key] = recipe, self._pool.submit(_build_checkable, recipe, target)
            return self._started[key][1]

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if isinstance(error, KeyboardInterrupt):
            stop_all()
        self._pool.shutdown(cancel_futures=True)
        if error is None:
            evict_unused()


def _build_checkable(recipe: Recipe, target: Target) -> Built:
    built = _build(recipe, target)
    if recipe.layout.has_reference:
        return built
    unoptimised = Recipe(recipe.kernel, recipe.layout, STANDARD_VARIANTS[0], recipe.llvm)
    try:
        oracle = _build(unoptimised, target)
    except BuildError as error:
        raise type(error)(f"With no reference, the check needs opt0_llc0. {error}") from None
    return Built(recipe, built.compiled, built.executable, oracle)


def _build(recipe: Recipe, target: Target) -> Built:
    compiled = compile_kernel(recipe.llvm, recipe.kernel, recipe.variant, target)
    executable = link_kernel(compiled.object, compiled.build.convention, recipe.layout, target)
    return Built(recipe, compiled, executable)
