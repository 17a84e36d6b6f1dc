"""A program, built in each variant and bundled with its files."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.kinds.benchmark import Benchmark, Built, Recipe
from orchestrator.kinds.program.build.whole import build_whole
from orchestrator.kinds.program.bundle import contender_of
from orchestrator.results.store.objects import put_bytes, put_file
from orchestrator.schema.build import Build, Target
from orchestrator.schema.errors import BuildError
from orchestrator.schema.program import Bundle, Program
from orchestrator.schema.results import Artifacts
from orchestrator.schema.roofline import UNKNOWN_WORKLOAD
from orchestrator.schema.variant import Variant
from orchestrator.toolchain.cache import cached_copy, digest
from orchestrator.toolchain.llvm import Llvm


@dataclass(eq=False)
class BundledBenchmark(Benchmark):
    """One that runs as a process of its own, in a working directory of its files."""

    _made: dict[str, tuple[Bundle, dict[str, Path]]] = field(default_factory=dict, init=False)

    def bundled(self, recipe: Recipe, bundle: Bundle, paths: Iterable[Path], build: Build) -> Built:
        """`paths` are the files that the bundle names by their hashes."""
        found = {digest(path): path for path in paths}
        sha256 = hashlib.sha256(bundle.model_dump_json().encode()).hexdigest()
        self._made[sha256] = bundle, found
        return Built(
            recipe,
            contender_of(bundle, found.__getitem__, self.threads),
            build.model_copy(update={"object_sha256": sha256}),
            stages={},
            whole=(bundle.executable, {name: found[each] for name, each in bundle.files.items()}),
        )

    def keep(self, built: Built, results: Path) -> Artifacts:
        bundle, paths = self._made[built.build.object_sha256]
        for sha256 in bundle.data:
            put_file(results, paths[sha256])
        return Artifacts(
            executable=bundle.files[bundle.executable],
            kernel=put_bytes(results, self.definition),
            layout=put_bytes(results, bundle.model_dump_json().encode()),
            assembly=None,
        )


class ProgramBenchmark(BundledBenchmark):
    def __init__(self, program: Program, variants: tuple[Variant, ...]) -> None:
        super().__init__(
            name=program.name,
            params=program.params,
            dtype=None,
            variants=variants,
            origin=program.origin,
            definition=program.model_dump_json().encode(),
            workload=UNKNOWN_WORKLOAD,
            memory_bytes=0,
            threads=program.threads,
        )
        self._program = program

    def build(self, target: Target, variant: Variant, llvm: Llvm) -> Built:
        program = self._program.way_of(variant)
        made = build_whole(llvm, program, variant, target)
        if clash := made.files.keys() & program.files.keys():
            raise BuildError(f"{clash.pop()} is both built and among its `files`. Remove it there.")
        files = {**{name: cached_copy(file) for name, file in program.files.items()}, **made.files}
        expect = {stream: cached_copy(file) for stream, file in program.expect.items()}
        bundle = Bundle(
            executable=made.executable,
            files={name: digest(path) for name, path in files.items()},
            argv=program.argv,
            stdin=program.stdin,
            timing=program.timing,
            expect={stream: digest(path) for stream, path in expect.items()},
            tolerance=program.tolerance,
        )
        paths = (*files.values(), *expect.values())
        return self.bundled(Recipe(self, variant, llvm), bundle, paths, made.build)
