"""OpenMP code runs on its compiler's runtime, which travels with it, and on ours only with musl."""

import os
import shutil
import sys
from pathlib import Path

import lief
import pytest
import yaml

from orchestrator.kinds.kernel.kind import KIND
from orchestrator.kinds.kind import Stored
from orchestrator.results.store.objects import object_path
from orchestrator.results.store.runs import list_runs, read_run
from orchestrator.schema.errors import BuildError
from orchestrator.schema.layout import file_name
from orchestrator.toolchain.llvm import open_llvm
from tests.support.built import GCC, MUSL, started, written_out
from tests.support.command import need, need_qemu
from tests.support.folders import BEST, QEMU, faults, measured, write_folder
from tests.support.kernels import DOUBLE, write_kernel
from tests.toolchain.samples import HOST, MAC, PI

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or os.cpu_count() < 2, reason="needs two Linux cores"
)

HERE = Path(__file__).parent
SHARED_LOOP = f'_Pragma("omp parallel for") {DOUBLE}'
TARGETS = {"native": HOST, "aarch64": PI, "musl": MUSL}


@pytest.fixture(autouse=True)
def _gcc():
    for program in GCC["cc"].values():
        need(program)


def write_program(parent, source, files=(), **keys):
    manifest = {"source": str(source), "threads": "openmp", "variants": {"gcc": GCC}, **keys}
    return write_folder(parent, "p", {"program.yaml": yaml.safe_dump(manifest), **dict(files)})


def last_run(folder):
    return read_run(list_runs(folder / "results")[-1])


def test_tasks_ordered_and_nested_locks_are_right_on_each_compilers_own_runtime(tmp_path):
    need_qemu()
    files, expect = {"right.txt": "right\n"}, {"stdout": "right.txt"}
    folder = write_program(tmp_path, HERE / "openmp_whole.c", files, expect=expect)
    inventory = "devices: {here: {transport: local}, pi: {transport: qemu}}"
    rows = measured(folder, inventory=inventory, variants=(*BEST, "gcc"), threads=(2,))
    assert (len(rows), faults(rows)) == (4, {})
    for result in last_run(tmp_path).results:
        (library,) = result.build.libraries
        assert library.name == ("libgomp" if result.case.variant == "gcc" else "libomp")
        assert any(library.label in note for note in result.build.notes)


@pytest.mark.parametrize("variant", ["opt3_llc3", "gcc"])
@pytest.mark.parametrize("target", TARGETS)
def test_nowait_and_the_runtime_schedule_do_as_they_say(tmp_path, target, variant):
    folder = write_program(tmp_path, HERE / "openmp_schedules.c")
    executable, _ = written_out(folder, TARGETS[target], variant)
    done = started(executable, TARGETS[target], OMP_NUM_THREADS="2", OMP_SCHEDULE="static,3")
    assert done.stdout.splitlines() == ["000111000111", "001100110011", "1 5", "overtaken"]


@pytest.mark.parametrize(
    "setting", ["OMP_NESTED=true", "OMP_NUM_THREADS=2,2", "OMP_SCHEDULE=best", "KMP_BLOCKTIME=0"]
)
def test_our_runtime_names_a_setting_that_it_would_ignore(tmp_path, setting):
    executable, _ = written_out(write_program(tmp_path, HERE / "openmp_schedules.c"), MUSL)
    done = started(executable, MUSL, **dict([setting.split("=")]))
    assert (done.returncode, done.stdout) == (1, "") and setting in done.stderr


def test_our_runtime_names_a_construct_that_it_lacks(tmp_path):
    with pytest.raises(BuildError, match=r"(?s)undefined symbol.*no tasks"):
        written_out(write_program(tmp_path, HERE / "openmp_whole.c"), MUSL)


@pytest.mark.parametrize("variant", ["opt3_llc3", "gcc"])
def test_a_runtime_on_the_device_is_never_loaded_instead(tmp_path, variant):
    executable, _ = written_out(write_program(tmp_path, HERE / "openmp_whole.c"), HOST, variant)
    decoys = write_folder(tmp_path, "lib", dict.fromkeys(("libomp.so", "libgomp.so.1"), "no ELF"))
    done = started(executable, HOST, OMP_NUM_THREADS="2", LD_LIBRARY_PATH=str(decoys))
    assert done.stdout == "right\n"


def test_each_llvm_has_its_own_libomp_and_a_rerun_has_the_one_that_was_measured(tmp_path, orch):
    folder = write_kernel(tmp_path, "k", SHARED_LOOP, threads="openmp", reference=None)
    assert faults(measured(folder, variants=BEST, llvm=("17.0.6", "21"), threads=(2,))) == {}
    run = last_run(tmp_path)
    for result in run.results:
        (library,) = result.build.libraries
        assert library.version == result.case.llvm
        stored = Stored.of(run, result)
        assert library.sha256 in KIND.objects(stored, lambda sha256, model: None)
        contender = KIND.restore(stored, HOST, [None])
        name = file_name(library.sha256)
        assert contender.files[name] == object_path(run.home, library.sha256)
        assert name in lief.parse(contender.executable).libraries


def test_an_object_stored_before_runtimes_were_named_is_rerun_on_ours(tmp_path):
    measured(write_kernel(tmp_path, "k", SHARED_LOOP, threads="openmp"), variants=BEST)
    run = last_run(tmp_path)
    (result,) = run.results
    old = result.model_copy(update={"build": result.build.model_copy(update={"libraries": ()})})
    assert old.build.code() != result.build.code()
    contender = KIND.restore(Stored.of(run, old), HOST, [None])
    files = {name: path.read_bytes() for name, path in contender.files.items()}
    executable = shutil.copy(contender.executable, write_folder(tmp_path, "device", files))
    assert '"status":"ok"' in started(executable, HOST, OMP_NUM_THREADS="2").stdout
    assert not any("omp" in name for name in lief.parse(executable).libraries)


def test_the_count_of_instructions_repeats_under_libomp(tmp_path):
    need_qemu()
    folder = write_kernel(tmp_path, "k", SHARED_LOOP, threads="openmp")
    for _ in range(2):
        assert faults(measured(folder, variants=BEST, inventory=QEMU, rounds=3)) == {}
    results = [read_run(run).results[0] for run in list_runs(tmp_path / "results")]
    counts = {each.metrics["exact_instructions"] for r in results for each in r.launches}
    assert len(counts) == 1


def test_an_llvm_that_has_its_own_libomp_keeps_it(tmp_path):
    folder = write_program(tmp_path, HERE / "openmp_whole.c")
    executable, usual = written_out(folder, HOST, llvm="21")
    runtime = executable.with_name(file_name(usual.libraries[0].sha256)).read_bytes()
    llvm = open_llvm("17.0.6")
    tools = {
        f"bin/{name}": f'#!/bin/sh\nexec {llvm.tool(name)} "$@"\n'
        for name in ("clang", "opt", "llc")
    }
    files = {"lib/libomp.so": runtime, "lib/clang/17/include/omp.h": "#include_next <omp.h>\n"}
    own = write_folder(tmp_path, "llvm", tools | files)
    for name in tools:
        (own / name).chmod(0o755)
    (folder / "p.c").write_text('int main(void) { _Pragma("omp parallel") __asm__(""); }')
    _, build = written_out(write_program(tmp_path, "p.c"), HOST, llvm=str(own))
    (library,) = build.libraries
    assert library.sha256 == usual.libraries[0].sha256 and "own folder" in library.label


def test_on_macos_the_calls_are_bound_to_the_libomp_beside_it(tmp_path):
    executable, build = written_out(write_program(tmp_path, HERE / "openmp_whole.c"), MAC)
    name, binary = file_name(build.libraries[0].sha256), lief.parse(executable)
    runtime = lief.parse(executable.with_name(name))
    calls = {each.symbol.name: each.library.name for each in binary.bindings}
    ours = {symbol for symbol, library in calls.items() if library == f"@loader_path/{name}"}
    assert {"___kmpc_fork_call", "_omp_test_nest_lock"} <= ours
    assert ours <= {symbol.name for symbol in runtime.exported_symbols}
    assert runtime.has_code_signature
