"""A profile guides the optimiser of every variant, for static functions too."""

import re
import subprocess

import pytest

from orchestrator.kinds.kernel.compile import compile_kernel
from orchestrator.toolchain.llvm import open_llvm
from tests.flags.support import variant_of
from tests.toolchain.samples import PI, kernel_from

SOURCE = """
__attribute__((noinline)) static void scale(const float *x, float *y) { y[0] = 3 * x[0]; }
void kernel(const float *x, float *y) { scale(x, y); }
"""
CALLS = 12345


def synthetic_profile(llvm, folder, instrument):
    """Writes the profile that `src/k.c` would give if each function were called CALLS times."""
    command = [llvm.tool("clang"), "--target=aarch64-linux-gnu", "-O3", instrument, "-S"]
    done = subprocess.run(
        [*command, "-emit-llvm", "src/k.c", "-o-"], cwd=folder, capture_output=True
    )
    hashes = re.findall(rb"@\S*__profd_(\S+) = [^\n]*?\{ i64 -?\d+, i64 (\d+)", done.stdout)
    is_ir = instrument == "-fprofile-generate"
    static = f"src/k.c{';' if llvm.major > 17 else ':'}scale" if is_ir else "k.c:scale"
    text = ":ir\n" if is_ir else ""
    for name, checksum in hashes:
        text += f"{'kernel' if name == b'kernel' else static}\n{int(checksum)}\n1\n{CALLS}\n\n"
    (folder / "k.proftext").write_text(text)
    merge = [llvm.tool("llvm-profdata"), "merge", "k.proftext", "-o", "src/k.profdata"]
    subprocess.run(merge, cwd=folder, check=True)


@pytest.mark.sweep
@pytest.mark.parametrize("version", ["17.0.6", "21"])
@pytest.mark.parametrize("instrument", ["-fprofile-generate", "-fprofile-instr-generate"])
@pytest.mark.parametrize("key", ["cflags", "clang"])
def test_each_function_gets_its_count(tmp_path, key, instrument, version):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/k.c").write_text(SOURCE)
    llvm = open_llvm(version)
    synthetic_profile(llvm, tmp_path, instrument)
    variant = variant_of(f"{{{key}: -fprofile-use=k.profdata}}")
    ir = compile_kernel(llvm, kernel_from(tmp_path / "src/k.c"), variant, PI).ir.read_text()
    count = re.search(rf'(!\d+) = !\{{!"function_entry_count", i64 {CALLS}', ir)[1]
    assert re.findall(rf"^define .*@(\w+)\(.* !prof {count}\b", ir, re.M) == ["kernel", "scale"]
