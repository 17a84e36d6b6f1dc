"""A program, built in each variant and bundled with its files."""

from dataclasses import replace

from orchestrator.kinds.benchmark import Built, Recipe
from orchestrator.kinds.fingerprints import fingerprint_of
from orchestrator.kinds.kind import Kind
from orchestrator.kinds.program.build.whole import build_whole
from orchestrator.kinds.program.bundle import BundledBenchmark
from orchestrator.kinds.program.models import Bundle, Program
from orchestrator.kinds.program.output import program_contender
from orchestrator.schema.build import Target
from orchestrator.schema.errors import BuildError
from orchestrator.schema.variant import BASELINE, PREBUILT, Variant
from orchestrator.toolchain.cache import cached_copy, digest
from orchestrator.toolchain.llvm import Llvm


class ProgramBenchmark(BundledBenchmark):
    def __init__(
        self,
        kind: Kind,
        program: Program,
        tunables: tuple[str, ...] = (),
        serial: "ProgramBenchmark | None" = None,
    ) -> None:
        """`serial` is the same program on one thread, if its checksums are to be matched."""
        super().__init__(
            kind=kind,
            name=program.name,
            origin=program.origin,
            subject=program,
            definition=program.model_dump_json().encode(),
            params=program.params,
            threads=program.threads,
            tunables=tunables,
            part=program.timing.only,
            oldest_llvm=program.flags.llvm,
        )
        self.program, self._serial = program, serial

    @property
    def usual_baseline(self) -> str:
        return PREBUILT.name if self.program.prebuilt else BASELINE

    def build(self, target: Target, variant: Variant, llvm: Llvm) -> Built:
        program = self.program.way_of(variant)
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
        paths = {digest(path): path for path in (*files.values(), *expect.values())}
        contender = program_contender(bundle, paths.__getitem__, self.threads)
        built = self.bundled(Recipe(self, variant, llvm), bundle, paths, contender, made.build)
        if self._serial:
            return replace(built, on_one_thread=self._serial.build(target, variant, llvm))
        return built

    def fingerprint(self, variant: Variant) -> str:
        way = self.program.way_of(variant)
        own = [way.build, way.argv, sorted(file.sha256 for file in way.build_files.values())]
        return fingerprint_of(way.sources, own, way.flags, variant, way.macros)
