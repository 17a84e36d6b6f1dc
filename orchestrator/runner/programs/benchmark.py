"""A program, built in each variant and bundled with its files."""

import hashlib
from pathlib import Path

from orchestrator.results.store.objects import put_bytes, put_file
from orchestrator.runner.benchmark import Benchmark, Built, Recipe
from orchestrator.runner.programs.bundle import contender_of
from orchestrator.schema.build import Target
from orchestrator.schema.errors import BuildError
from orchestrator.schema.program import Bundle, Program
from orchestrator.schema.results import Artifacts
from orchestrator.schema.roofline import UNKNOWN_WORKLOAD
from orchestrator.schema.variant import Variant
from orchestrator.toolchain.cache import cached_copy, digest
from orchestrator.toolchain.llvm import Llvm
from orchestrator.toolchain.programs.build import build_whole


class ProgramBenchmark(Benchmark):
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
        self._bundles: dict[str, Bundle] = {}
        self._paths: dict[str, Path] = {}

    def build(self, target: Target, variant: Variant, llvm: Llvm) -> Built:
        program = self._program.way_of(variant)
        made = build_whole(llvm, program, variant, target)
        if clash := made.files.keys() & program.files.keys():
            raise BuildError(f"{clash.pop()} is both built and among its `files`. Remove it there.")
        files = {**{name: cached_copy(file) for name, file in program.files.items()}, **made.files}
        expect = {stream: cached_copy(file) for stream, file in program.expect.items()}
        self._paths |= {digest(path): path for path in (*files.values(), *expect.values())}
        bundle = Bundle(
            executable=made.executable,
            files={name: digest(path) for name, path in files.items()},
            argv=program.argv,
            stdin=program.stdin,
            timing=program.timing,
            expect={stream: digest(path) for stream, path in expect.items()},
            tolerance=program.tolerance,
        )
        sha256 = hashlib.sha256(bundle.model_dump_json().encode()).hexdigest()
        self._bundles[sha256] = bundle
        return Built(
            Recipe(self, variant, llvm),
            contender_of(bundle, self._paths.__getitem__, self.threads),
            made.build.model_copy(update={"object_sha256": sha256}),
            stages={},
            whole=(made.executable, files),
        )

    def keep(self, built: Built, results: Path) -> Artifacts:
        bundle = self._bundles[built.build.object_sha256]
        for sha256 in bundle.data:
            put_file(results, self._paths[sha256])
        return Artifacts(
            executable=bundle.files[bundle.executable],
            kernel=put_bytes(results, self.definition),
            layout=put_bytes(results, bundle.model_dump_json().encode()),
            assembly=None,
        )
