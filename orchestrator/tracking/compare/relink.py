"""A stored case brought back: its object linked with today's harness, and its code described."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from orchestrator.devices.jobs import Contender
from orchestrator.results.store.documents import read_document
from orchestrator.results.store.objects import object_path
from orchestrator.runner.record import contender_of
from orchestrator.schema.build import Build, Target
from orchestrator.schema.errors import StoreError
from orchestrator.schema.layout import Layout
from orchestrator.system.files import cache_dir, write_atomically
from orchestrator.toolchain.code.loops import HotLoop, hot_loop
from orchestrator.toolchain.harness.link import link_kernel
from orchestrator.tracking.compare.cases import Side
from orchestrator.tracking.compare.causes import Description, describe_build, describe_commit


def relink(side: Side, target: Target) -> Contender:
    """Raises StoreError if something that it takes was pruned."""
    build, artifacts = side.result.build, side.result.artifacts
    if not (build and artifacts):
        raise StoreError(f"Run {side.run.info.run_id} kept no object for it. Measure again.")
    layout = read_document(object_path(side.results, artifacts.layout), Layout)

    def link(build: Build) -> Path:
        # The linker goes by a file's suffix, and stored files have none.
        named = cache_dir() / "objects" / f"{build.object_sha256}.o"
        content = object_path(side.results, build.object_sha256).read_bytes()
        if not named.is_file() or named.read_bytes() != content:
            write_atomically(named, content)
        return link_kernel(named, build.convention, layout, target)

    oracle = link(artifacts.oracle) if artifacts.oracle else None
    return contender_of(link(build), layout, partial(object_path, side.results), oracle)


def describe_stored(side: Side) -> tuple[Description, HotLoop | None]:
    """As far as its files are still there."""
    build, artifacts = side.result.build, side.result.artifacts
    if build is None:
        return describe_commit(side), None
    signature = loop = None
    if artifacts:
        with suppress(StoreError):
            signature = read_document(object_path(side.results, artifacts.layout), Layout).signature
            assembly = object_path(side.results, artifacts.assembly).read_text(errors="replace")
            loop = hot_loop(assembly, build.triple, signature.function)
    llvm = next((t for t in side.run.info.toolchains if t.name == side.result.case.llvm), None)
    return describe_commit(side) | describe_build(build, llvm, loop, signature), loop
