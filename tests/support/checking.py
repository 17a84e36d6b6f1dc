"""The check launch alone, of real executables, with no run around it."""

import subprocess

from orchestrator.harness.data import data_path
from orchestrator.harness.link import link_kernel
from orchestrator.kinds.kernel.compile import compile_kernel
from orchestrator.kinds.kernel.record import contender_of
from orchestrator.runner.plan import without_device
from orchestrator.schema.layout import file_name
from orchestrator.schema.variant import STANDARD_VARIANTS, Variant
from orchestrator.toolchain.cpus import settle_cpu
from orchestrator.toolchain.llvm import open_llvm
from orchestrator.toolchain.runtime.libraries import supplied_again

VARIANTS = {variant.name: variant for variant in STANDARD_VARIANTS}
FAST_MATH = Variant(name="fast_math", clang=("-O3", "-ffast-math"))


class Checker:
    """For the versions of one kernel."""

    def __init__(self, folder, profile=None, launcher=lambda program: [program]):
        self._llvm = open_llvm(None)
        self._target = settle_cpu(without_device(profile)[1], [self._llvm])
        self._folder, self._launcher = folder, launcher
        self._linked, self._folders, self._like = {}, {}, {}

    def compile(self, kernel, variant=VARIANTS["opt3_llc3"]):
        return compile_kernel(self._llvm, kernel, variant, self._target)

    def check(self, code, layout, oracle=None):
        """The outcome. `oracle` is the code that gives the outputs of a layout that has none."""
        key = layout.model_dump_json()
        if key not in self._folders:
            self._folders[key] = self._prepare(layout, oracle)
        folder, like = self._folders[key]
        done = self._launch(folder, code, like, "--check")
        assert done.stdout, f"no record, and the exit status {done.returncode}"
        return contender_of(layout, data_path, code.object, {}).read(done.stdout, "")

    def _prepare(self, layout, oracle):
        """Layouts that differ only in their data share executables, which spares most links."""
        input_sets = (layout.timed_set, *layout.trials)
        hashes = [sha256 for t in input_sets for sha256 in (*t.data, *t.expected, *t.margins)]
        pattern = [sha256 and hashes.index(sha256) for sha256 in hashes]
        like = self._like.setdefault(repr(pattern), layout)
        folder = self._folder / f"layout-{len(self._folders)}"
        folder.mkdir()
        for name, content in zip(like.data, layout.data, strict=True):
            (folder / file_name(name)).symlink_to(data_path(content))
        if not layout.has_reference:
            assert self._launch(folder, oracle, like, "--dump", "expected").returncode == 0
        return folder, like

    def _launch(self, folder, code, layout, *options):
        key = code.object, id(layout)
        if key not in self._linked:
            supplied = supplied_again(code.build, code.object, self._target, data_path)
            self._linked[key] = link_kernel(code.object, code.build, layout, self._target, supplied)
        program = folder / "program"
        program.unlink(missing_ok=True)
        program.symlink_to(self._linked[key])
        command = [*self._launcher(program), *options]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=300)
