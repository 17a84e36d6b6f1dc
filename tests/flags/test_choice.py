"""Whose flags stand, and which are refused."""

import re
from pathlib import Path

import pytest

from orchestrator.kinds.kernel.compile import compile_kernel
from orchestrator.schema.errors import BuildError, UnsupportedBuildError
from orchestrator.schema.kernel import Flags
from orchestrator.toolchain.compile.choice import choose_flags
from orchestrator.toolchain.compile.setting import setting_of
from orchestrator.toolchain.compile.staging import stage_flags
from orchestrator.toolchain.llvm import open_llvm
from tests.flags.support import variant_of
from tests.toolchain.samples import PI, X86, kernel_from

SAMPLE = Path(__file__).with_name("sample.c")
LOOP = """
define void @kernel(ptr noalias %x, ptr noalias %y) {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %from = getelementptr float, ptr %x, i64 %i
  %to = getelementptr float, ptr %y, i64 %i
  %value = load float, ptr %from
  %twice = fadd float %value, %value
  store float %twice, ptr %to
  %next = add i64 %i, 1
  %done = icmp eq i64 %next, 64
  br i1 %done, label %end, label %loop
end:
  ret void
}
"""


def chosen(keys, given, target=X86, **manifest):
    kernel = kernel_from(SAMPLE, flags=Flags(**manifest), macros={"N": "8"})
    setting = setting_of(open_llvm(None), kernel, variant_of(keys), target)
    choice = choose_flags(setting, "c", Path(), given.split())
    return choice, stage_flags(setting, "c", choice)


def compiled(keys, kernel=None):
    return compile_kernel(open_llvm(None), kernel or kernel_from(SAMPLE), variant_of(keys), PI)


@pytest.mark.parametrize(
    ("keys", "given", "kept", "overruled"),
    [
        ("{}", "-O0 -fstack-protector-strong -fPIE", "-fstack-protector-strong -fPIE -DN=8", "-O0"),
        ("{}", "-O3 -march=x86-64 -march=native", "-DN=8", ""),
        ("{}", "-Ofast", "-ffast-math -DN=8", "-Ofast"),
        ("{}", "-DN=4 -DM=4 -fuse-ld=gold", "-DM=4 -DN=8", "-DN=4 -fuse-ld=gold"),
        ("{cpu: skylake}", "-march=x86-64 -mavx2", "-mavx2 -DN=8", "-march=x86-64"),
        (
            "{clang: -O2 -fno-lto -fPIC}",
            "-O2 -flto -fpie",
            "-DN=8 -O2 -fno-lto -fPIC",
            "-flto -fpie",
        ),
        ("{}", "-Ofast -O2", "-DN=8", "-O2"),
        ("{clang: -O3 -march=native}", "-march=x86-64", "-DN=8 -O3", "-march=x86-64"),
        ("{}", "-march=x86-64 -mtune=native", "-march=x86-64 -mtune=haswell -DN=8", ""),
        ("{cflags: -fopenmp}", "-fopenmp=libomp", "-fopenmp=libomp -DN=8 -fopenmp", ""),
        ("{opt: -passes=mem2reg}", "-flto", "-DN=8", "-flto"),
    ],
)
def test_a_projects_flags_stay_but_for_what_the_variant_sets(keys, given, kept, overruled):
    choice, _ = chosen(keys, given)
    assert (choice.for_the_compiler, list(choice.overruled)) == (kept.split(), overruled.split())


def test_a_projects_cpu_replaces_the_devices_in_every_tool():
    _, staging = chosen("{}", "-march=armv8-a", PI.model_copy(update={"features": ("+dotprod",)}))
    assert staging.cpu == "generic"
    assert not {"a76", "dotprod"} & set(re.findall(r"\w+", str(staging)))


@pytest.mark.parametrize(
    ("flags", "for_the_link"),
    [
        ("-Ofast", ["-ffast-math"]),
        ("-ffast-math -fno-fast-math", []),
        ("-static -Wl,-z,now -fopenmp", ["-static", "-Wl,-z,now", "-fopenmp"]),
    ],
)
def test_the_link_gets_its_flags_and_the_compiler_none_of_them(flags, for_the_link):
    choice, staging = chosen(f"{{clang: '{flags}'}}", "")
    assert choice.for_the_link == for_the_link
    assert not {"-static", "-Wl,-z,now"} & {*staging.compiler}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("{clang: -fprofile-generate}", "no profile back"),
        ("{cflags: --coverage}", "no profile back"),
        ("{cflags: -fsanitize=address}", "no sanitiser's library"),
        ("{clang: -fsanitize=undefined}", "-fsanitize-trap=all"),
        ("{cflags: -fsanitize=local-bounds -fsanitize-trap=all}", "Use a `clang` variant"),
        ("{cflags: -O1 -fvectorize}", "Use a `clang` variant"),
        ("{clang: -fuse-ld=gold}", "links with lld"),
        ("{cflags: -mbig-endian}", "the device decides"),
        ("{clang: --target=riscv64}", "the device decides"),
        ("{opt: -passes=mem2reg, cflags: -flto}", "a pipeline of its own"),
        ("{cflags: -mllvm -no-such-flag}", "no-such-flag"),
    ],
)
def test_what_cannot_take_effect_is_refused(keys, words):
    with pytest.raises(BuildError, match=words):
        compiled(keys)


def test_assembly_gets_the_flags_that_decide_its_macros():
    setting = setting_of(
        open_llvm(None), kernel_from(SAMPLE), variant_of("{cflags: -mno-f16c}"), X86
    )
    assert "-mno-f16c" in stage_flags(setting, "asm", choose_flags(setting, "asm", Path())).compiler


def test_a_level_for_size_reaches_c_and_ir(tmp_path):
    ir = kernel_from(tmp_path / "loop.ll", LOOP)
    for kernel in (kernel_from(SAMPLE), ir):
        usual, small = (compiled(keys, kernel) for keys in ("{}", "{opt: -Os}"))
        assert "optsize" in small.ir.read_text()
        assert small.object.stat().st_size < usual.object.stat().st_size


def test_flags_for_c_skip_a_kernel_that_has_none(tmp_path):
    with pytest.raises(UnsupportedBuildError, match="not C: -fno-vectorize"):
        compiled("{cflags: -fno-vectorize}", kernel_from(tmp_path / "loop.ll", LOOP))


def test_a_manifest_with_no_c_may_have_no_flags_for_it(tmp_path):
    kernel = kernel_from(tmp_path / "loop.ll", LOOP, flags=Flags(cflags=("-ffast-math",)))
    with pytest.raises(BuildError, match="not C: -ffast-math"):
        compiled("{}", kernel)
