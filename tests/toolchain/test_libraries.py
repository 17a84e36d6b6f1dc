"""Which libraries a link is supplied with, and what is refused."""

import json
import subprocess

import pytest

from orchestrator.schema.errors import BuildError
from orchestrator.toolchain.compile.headers import header_flags
from orchestrator.toolchain.compile.setting import setting_of
from orchestrator.toolchain.llvm import open_llvm
from orchestrator.toolchain.runtime import debian
from orchestrator.toolchain.runtime.libraries import Supplied, supplied_for
from orchestrator.toolchain.runtime.symbols import symbols_of
from orchestrator.toolchain.zig import compile_c, zig_path
from tests.toolchain.samples import MAC, PI, VARIANTS, kernel_from


@pytest.fixture
def setting(tmp_path):
    kernel = kernel_from(tmp_path / "k.c", "")
    return setting_of(open_llvm(None), kernel, VARIANTS["opt3_llc3"], PI)


def object_of(folder, name, calls=(), target=PI):
    """Returns an object that defines one function, which calls others."""
    declarations = "".join(f"void {each}(void);" for each in calls)
    body = "".join(f"{each}();" for each in calls)
    (folder / f"{name}.c").write_text(f"{declarations} void {name}(void) {{ {body} }}")
    return compile_c(folder / f"{name}.c", target)


@pytest.mark.parametrize(("target", "form"), [(PI, "gnu"), (PI, "gnu --thin"), (MAC, "darwin")])
def test_what_one_member_of_an_archive_defines_is_not_needed(tmp_path, target, form):
    members = [
        object_of(tmp_path, "first", ["second", "outside"], target),
        object_of(tmp_path, "second", (), target),
    ]
    archive = tmp_path / "libx.a"
    subprocess.run([zig_path(), "ar", *f"--format={form}".split(), "qc", archive, *members])
    assert symbols_of([archive]) == ({"first", "second"}, {"outside"})


def test_a_damaged_object_is_named(tmp_path):
    (tmp_path / "cut.o").write_bytes(object_of(tmp_path, "first").read_bytes()[:100])
    with pytest.raises(BuildError, match=r"cut\.o is cut short"):
        symbols_of([tmp_path / "cut.o"])


def test_code_with_stand_ins_of_its_own_gets_no_runtime(tmp_path, setting):
    caller = object_of(tmp_path, "f", ["omp_get_thread_num", "__cxa_atexit"])
    inputs = [caller, object_of(tmp_path, "omp_get_thread_num")]
    assert supplied_for(setting, inputs, ["-fopenmp", "-lomp", "-lstdc++"]) == Supplied()


@pytest.mark.parametrize(
    ("calls", "flags", "words"),
    [
        (["__kmpc_barrier"], ["-static"], "-static: .* only as shared libraries"),
        (["__kmpc_barrier"], ["-static-openmp"], "-static-openmp: "),
        (["omp_get_wtime"], ["-fopenmp=libgomp"], "would ignore every OpenMP directive"),
        (["_Znwm"], ["-stdlib=other"], "-stdlib=other: give"),
        (["_ZNSo3putEc", "_ZNSt3__15mutex4lockEv"], [], "Build all against one"),
    ],
)
def test_what_cannot_be_honoured_is_refused(tmp_path, setting, calls, flags, words):
    with pytest.raises(BuildError, match=words):
        supplied_for(setting, [object_of(tmp_path, "f", calls)], flags)


@pytest.fixture
def channel(tmp_path, monkeypatch, setting):
    """Returns the folder of a channel that does not exist yet, with nothing downloaded so far."""
    monkeypatch.setenv("ORCH_TOOLS_DIR", str(tmp_path / "tools"))
    monkeypatch.setenv("ORCH_CONDA_CHANNEL", str(tmp_path / "channel"))
    return tmp_path / "channel"


def test_a_failed_download_swaps_no_runtime_and_only_openmp_code_needs_one(setting, channel):
    assert header_flags(setting, "c", ["-fopenmp", "-fno-openmp"])
    with pytest.raises(BuildError, match=r"OpenMP needs its runtime.*download .* failed"):
        header_flags(setting, "c", ["-fopenmp"])


def test_a_channel_with_no_libomp_is_named_where_debian_cannot_help(setting, channel, monkeypatch):
    (channel / "noarch").mkdir(parents=True)
    (channel / "noarch" / "repodata.json").write_text(json.dumps({"packages": {}}))
    monkeypatch.setattr(debian, "is_at_hand", lambda: False)
    with pytest.raises(BuildError, match="no llvm-openmp for aarch64-linux"):
        header_flags(setting, "c", ["-fopenmp"])
