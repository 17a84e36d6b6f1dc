"""`orch build`, for both ARM targets."""

import re
import subprocess

import lief
import pytest

from orchestrator.kinds.kernel.record import Record
from orchestrator.toolchain.llvm import open_llvm
from tests.support.command import need_qemu
from tests.support.kernels import write_kernel

# Linux prints `fadd v0.4s, ...` and Apple `fadd.4s v0, ...`.
NEON_ADD = re.compile(r"fadd(\.4s\s|\s+v\d+\.4s)")


@pytest.mark.parametrize(
    ("profile", "magic"), [("raspberry-pi-5", b"\x7fELF"), ("apple-m5", b"\xcf\xfa\xed\xfe")]
)
def test_neon_appears_exactly_when_opt_ran_at_o3(orch, tmp_path, profile, magic):
    rows = orch("build", "--profile", profile, "--out", "out", "--format", "json").rows
    assert len(rows) == 7
    for row in rows:
        executable = tmp_path / row["executable"]
        expected = row["variant"] in ("opt3_llc0", "opt3_llc3", "clang_O3")
        assert row["vectorized"] == expected
        assert bool(NEON_ADD.search(executable.with_suffix(".s").read_text())) == expected
        assert "define" in executable.with_suffix(".ll").read_text()
        assert executable.read_bytes().startswith(magic)


def test_a_built_executable_checks_and_times_itself(orch, tmp_path):
    options = ("--profile", "raspberry-pi-5", "--variant", "opt3_llc3", "--format", "json")
    executable = tmp_path / orch("build", *options).rows[0]["executable"]
    done = subprocess.run([*need_qemu(), executable], capture_output=True)
    record = Record.model_validate_json(done.stdout)
    assert record.status == "ok" and record.timing.batch_ns


def test_a_second_build_compiles_nothing_until_the_source_changes(orch, tmp_path):
    source = write_kernel(tmp_path, "cached") / "kernel.c"
    arguments = ("build", "-k", "cached", "--variant", "opt3_llc3")
    assert "Nothing to compile" not in orch(*arguments).stderr
    assert "Nothing to compile" in orch(*arguments, fresh=True).stderr
    source.write_text(source.read_text().replace("2 * a[i]", "a[i] + a[i]"))
    assert "Nothing to compile" not in orch(*arguments).stderr


def test_a_kernel_with_no_reference_comes_with_the_way_to_run_it(orch, tmp_path):
    write_kernel(tmp_path, "bare", reference=None)
    printed = " ".join(orch("build", "-k", "bare", "--variant", "opt3_llc3").stdout.split())
    first = re.search(r"first, with: (\S+ --dump expected)", printed)[1].split()
    subprocess.run(first, cwd=tmp_path, check=True, capture_output=True)
    program = (tmp_path / first[0]).with_name("opt3_llc3")
    done = subprocess.run([program, "--check"], capture_output=True)
    assert Record.model_validate_json(done.stdout).status == "ok"


def test_a_source_may_have_a_main_of_its_own(orch, tmp_path):
    text = "void tested(float *a, float *c) { *c = *a; }\nint main(void) { return 0; }"
    write_kernel(tmp_path, "tested", text=text)
    (tmp_path / "exported.mlir").write_text("func.func @main(%x: f32) -> f32 { return %x : f32 }")
    variants = ("--variant", "opt0_llc0", "--variant", "clang_O0")
    rows = orch("build", "-k", "tested", "-k", "exported.mlir", *variants, "--format", "json").rows
    assert [row["status"] for row in rows] == ["ok"] * 3


@pytest.mark.parametrize(
    "profile", [(), ("--profile", "raspberry-pi-5"), ("--profile", "apple-m5")]
)
def test_the_kernel_starts_on_a_page_border(orch, tmp_path, profile):
    def code_of(path):
        binary = lief.parse(str(path))
        section = next(each for each in binary.sections if each.name in (".text", "__text"))
        return section.virtual_address, bytes(section.content)

    write_kernel(tmp_path, "placed", params={"N": 3})
    options = ("-k", "placed", *profile, "--variant", "opt3_llc3", "--format", "json")
    executable = tmp_path / orch("build", *options).rows[0]["executable"]
    address, linked = code_of(executable)
    _, kernel = code_of(executable.with_suffix(".o"))
    assert (address + linked.index(kernel)) % 4096 == 0


@pytest.mark.parametrize(
    "command", [("run", "--dry-run"), ("roofline", "--profile", "raspberry-pi-5")]
)
def test_a_manifest_is_checked_against_its_mlir_but_not_at_the_cost_of_a_download(
    orch, tmp_path, monkeypatch, command
):
    (tmp_path / "k.mlir").write_text("func.func @k(%y: memref<9xf32>) { return }")
    manifest = "source: k.mlir\nargs: [{name: y, dtype: f32, shape: [8], role: out}]"
    (tmp_path / "k.yaml").write_text(manifest)
    open_llvm(None)
    assert "Make the two agree" in orch(*command, "-k", "k.yaml", status=2).stderr
    monkeypatch.setenv("ORCH_TOOLS_DIR", str(tmp_path / "tools"))
    orch(*command, "-k", "k.yaml")
    assert not list(tmp_path.glob("tools/*"))
