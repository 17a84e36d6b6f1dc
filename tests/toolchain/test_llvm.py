"""Finding toolchains, telling them apart, and choosing a CPU that they know."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.schema.errors import InputError, UnsupportedBuildError
from orchestrator.toolchain import host
from orchestrator.toolchain.conda import prefixes as conda
from orchestrator.toolchain.cpus import known_cpus, settle_cpu
from orchestrator.toolchain.llvm import open_llvm, open_llvms
from tests.toolchain.samples import HOST, MAC, PI, X86

ROOT = Path(__file__).parents[2]


def wrap_tools(folder, suffix="", tools=("opt", "llc")):
    folder.mkdir(parents=True, exist_ok=True)
    for tool in tools:
        script = folder / f"{tool}{suffix}"
        script.write_text(f'#!/bin/sh\nexec {shlex.quote(str(open_llvm(None).tool(tool)))} "$@"\n')
        script.chmod(0o755)


def test_downloads_are_named_by_their_full_version():
    assert [llvm.info.name for llvm in open_llvms([])] == ["17.0.6"]
    newer, named = open_llvms(["21", "old=17.0.6"])
    assert newer.info.name == newer.info.version
    assert (newer.info.version[:3], named.info.name) == ("21.", "old")


def test_a_release_with_no_mlir_on_offer_works_and_is_the_same_once_it_has_it(
    tmp_path, monkeypatch
):
    wrap_tools(tmp_path / "bin")
    (tmp_path / "channel/noarch").mkdir(parents=True)
    (tmp_path / "channel/noarch/repodata.json").write_text("{}")
    monkeypatch.setenv("ORCH_CONDA_CHANNEL", str(tmp_path / "channel"))
    monkeypatch.setenv("ORCH_TOOLS_DIR", str(tmp_path))
    prefix = conda.prefix_of("llvm-17", ["mlir=17", "llvm-tools=17", "clang=17"])
    (prefix / "lib").mkdir(parents=True)
    (tmp_path / "bin").rename(prefix / "bin")
    llvm = open_llvm("17")
    assert "LLVM version 17" in llvm.ask("opt", "--version")
    with pytest.raises(UnsupportedBuildError, match=r"has no MLIR: .* no mlir=17\.0\.6"):
        llvm.tool("mlir-opt")
    shutil.copy(prefix / "bin/opt", prefix / "bin/mlir-opt")
    (prefix / "lib/libMLIR.so.17").write_text("synthetic")
    assert open_llvm("17").info == llvm.info


def test_a_folder_or_its_bin_gives_the_folders_name(tmp_path):
    wrap_tools(tmp_path / "a=b" / "bin")
    infos = [open_llvm(str(tmp_path / path)).info for path in ("a=b", "a=b/bin")]
    assert infos[0] == infos[1]
    assert (infos[0].name, infos[0].version, infos[0].tools) == ("a=b", "17.0.6", ("opt", "llc"))


def test_system_takes_the_fullest_set_of_debian_names(tmp_path, monkeypatch):
    wrap_tools(tmp_path)
    wrap_tools(tmp_path, "-19", ("opt", "llc", "mlir-opt"))
    monkeypatch.setenv("PATH", str(tmp_path))
    llvm = open_llvm("system")
    assert (llvm.info.name, llvm.tool("opt").name) == ("system", "opt-19")


@pytest.mark.parametrize("changed", ["bin/opt", "lib/libLLVM.so.22.0git"])
def test_a_rebuilt_tool_or_library_is_another_toolchain(tmp_path, changed):
    wrap_tools(tmp_path / "bin")
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libLLVM.so.22.0git").write_bytes(bytes(1 << 20))
    before = open_llvm(str(tmp_path)).info
    with (tmp_path / changed).open("a") as file:
        file.write("# rebuilt\n")
    after = open_llvm(str(tmp_path)).info
    assert after.version == before.version
    assert after.digest != before.digest


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        (["no/such/folder"], "no such folder"),
        (["x="], "give a version"),
        ([""], "give a version"),
        (["x=17.0.6", "x=21"], "two toolchains are called 'x'"),
    ],
)
def test_bad_specs_are_refused(specs, message):
    with pytest.raises(InputError, match=message):
        open_llvms(specs)


def test_the_cpu_is_the_newest_that_every_toolchain_knows():
    old, new = open_llvms(["17.0.6", "21"])
    mac = MAC.model_copy(update={"cpus": ("apple-m5", "apple-m4", "apple-m2")})
    assert settle_cpu(mac, [new]).cpus == ("apple-m4",)
    assert settle_cpu(mac, [new, old]).cpus == ("apple-m2",)
    assert settle_cpu(HOST, [old, new]).cpus[0] in known_cpus(old, HOST)
    with pytest.raises(InputError, match="Did you mean 'cortex-a76'"):
        settle_cpu(PI.model_copy(update={"cpus": ("cortex_a76",)}), [old])


@pytest.mark.parametrize(
    ("asked", "nearest"),
    [("cortex-a725", "cortex-a715"), ("cortex-x925", "cortex-x3"), ("neoverse-v3", "neoverse-v2")],
)
def test_a_newer_core_gets_the_nearest_and_a_note(asked, nearest):
    old, new = open_llvms(["17.0.6", "21"])
    target = PI.model_copy(update={"cpus": (asked, "generic")})
    assert (settle_cpu(target, [new]).cpus, settle_cpu(target, [new]).note) == ((asked,), None)
    for llvms in ([old], [new, old]):
        settled = settle_cpu(settle_cpu(target, llvms), llvms[:1])
        assert settled.cpus == (nearest,)
        assert f"Built for {nearest}: LLVM 17.0.6 does not know {asked}." in settled.note


@pytest.mark.parametrize(
    ("cpuinfo", "answer", "asked", "nearest"),
    [
        (("AuthenticAMD", "26", "2"), "(unknown)", "znver5", "znver4"),
        (("GenuineIntel", "6", "198"), "goldmont", "arrowlake-s", "meteorlake"),
        (("Other", "7", "1"), "(unknown)", "this machine's CPU", "x86-64-v3"),
    ],
)
def test_a_host_newer_than_llvm_gets_the_nearest(
    tmp_path, monkeypatch, cpuinfo, answer, asked, nearest
):
    """The hosts are synthetic, and so is what llc says of them."""
    wrap_tools(tmp_path)
    llc = (tmp_path / "llc").read_text().replace("exec ", "").rstrip()
    (tmp_path / "llc").write_text(f"{llc} 2>&1 | sed 's/Host CPU: .*/Host CPU: {answer}/'\n")
    fields = dict(zip(("vendor_id", "cpu family", "model"), cpuinfo, strict=True))
    monkeypatch.setattr(host, "_cpuinfo", lambda: fields)
    target = X86.model_copy(update={"cpus": ("native", "x86-64-v3")})
    settled = settle_cpu(target, [open_llvm(str(tmp_path))])
    assert settled.cpus == (nearest,)
    assert f"does not know {asked}." in settled.note


def test_a_second_process_starts_no_program():
    script = """if True:
        import sys
        from orchestrator.toolchain import llvm
        from orchestrator.kinds.kernel import compile
        from orchestrator.kinds.kernel.load import load_kernels
        from tests.toolchain.samples import HOST, VARIANTS
        sys.addaudithook(lambda event, args: event == "subprocess.Popen" and print(args[1]))
        for name in ("opt3_llc3", "clang_O3"):
            kernel = load_kernels(["vec_add"], {"N": (77,)})[0]
            compile.compile_kernel(llvm.open_llvm(None), kernel, VARIANTS[name], HOST)
    """
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], cwd=ROOT) for _ in range(2)
    )
    assert b"mlir-opt" in first
    assert second == b""
