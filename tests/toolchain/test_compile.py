"""Kernels become the objects that their variant and target ask for."""

import pytest

from orchestrator.kinds.kernel.compile import compile_kernel
from orchestrator.kinds.kernel.load import load_kernels
from orchestrator.schema.errors import BuildError, UnsupportedBuildError
from orchestrator.schema.kernel import Buffer, Flags, Scalar, Signature
from orchestrator.schema.variant import Variant
from orchestrator.toolchain.cache import steps_built
from orchestrator.toolchain.llvm import open_llvm
from tests.toolchain.samples import MAC, PI, TARGETS, VARIANTS, X86, kernel_from

O3 = VARIANTS["opt3_llc3"]
SCALE = "void kernel(float *a, float *b) { for (int i = 0; i < 256; i++) b[i] = a[i] * 3; }\n"
MULTIPLY_ADD = """
target triple = "x86_64-unknown-linux-gnu"
define void @kernel(ptr %a, ptr %b) #0 {
  %x = load float, ptr %a
  %square = fmul float %x, %x
  %sum = fadd float %square, %x
  store float %sum, ptr %b
  ret void
}
attributes #0 = { noinline optnone "target-cpu"="znver3" "target-features"="+avx2" }
"""


@pytest.fixture(scope="module")
def llvm():
    return open_llvm(None)


@pytest.fixture(scope="module")
def vec_add():
    return load_kernels(["vec_add"])[0]


@pytest.mark.sweep
@pytest.mark.parametrize("target", TARGETS)
def test_simd_appears_exactly_where_the_optimiser_ran(llvm, vec_add, target):
    builds = {
        name: compile_kernel(llvm, vec_add, variant, TARGETS[target]).build
        for name, variant in VARIANTS.items()
    }
    vectorized = {name for name, build in builds.items() if build.vectorized}
    assert vectorized == {"opt3_llc0", "opt3_llc3", "clang_O3"}
    assert len({build.object_sha256 for build in builds.values()}) == len(builds)
    assert (builds["opt3_llc3"].convention, builds["clang_O3"].convention) == ("memref", "pointer")


def test_a_second_build_runs_nothing(llvm, vec_add):
    first = compile_kernel(llvm, vec_add, O3, PI)
    before = steps_built()
    assert compile_kernel(open_llvm(None), vec_add, O3, PI) == first
    assert steps_built() == before


def test_a_variant_switches_off_a_feature_of_the_target(llvm, vec_add):
    variant = Variant(name="no_neon", opt=("-O3", "-mattr=-neon"), llc=("-O3", "-mattr=-neon"))
    assert not compile_kernel(llvm, vec_add, variant, PI).build.vectorized
    assert "no feature '-neon'" in compile_kernel(llvm, vec_add, variant, X86).build.notes[0]


@pytest.mark.parametrize(
    ("fields", "cpu", "is_noted"),
    [
        ({}, "apple-m2", True),
        ({"cpu": "apple-m1"}, "apple-m1", False),
        ({"cpu": "apple-m3"}, "apple-m2", True),
        ({"clang": ("-O3", "-mcpu=apple-m1")}, "apple-m1", False),
    ],
)
def test_a_build_names_the_cpu_it_is_for(llvm, fields, cpu, is_noted):
    build = compile_kernel(llvm, kernel_from("k.c", SCALE), Variant(name="v", **fields), MAC).build
    assert (build.cpu, [note.partition(":")[0] for note in build.notes]) == (
        cpu,
        [f"Built for {cpu}"] * is_noted,
    )


def test_warnings_name_the_users_file_and_are_cut_short(llvm):
    text = "".join(f"#warning number {number}\n" for number in range(20)) + SCALE
    notes = compile_kernel(llvm, kernel_from("my/k.c", text), VARIANTS["clang_O3"], PI).build.notes
    assert notes[0].startswith("my/k.c:1:2: warning: number 0")
    assert notes[8:] == ("The compilers gave 12 more warnings.",)


def test_ir_from_another_machine_is_retargeted_and_takes_the_kernels_flags(llvm):
    kernel = kernel_from("k.ll", MULTIPLY_ADD, flags=Flags(llc=("-fp-contract=fast",)))
    compiled = compile_kernel(llvm, kernel, O3, PI)
    assert "fmadd" in compiled.assembly.read_text()
    assert "-fp-contract=fast" in compiled.build.flags["llc"]
    assert ["target triple" in compiled.build.notes[0], "optnone" in compiled.build.notes[1]] == [
        True,
        True,
    ]


def test_c_through_opt_is_not_left_unoptimised(llvm):
    kernel = kernel_from("k.c", SCALE)
    assert compile_kernel(llvm, kernel, O3, PI).build.vectorized
    assert not compile_kernel(llvm, kernel, VARIANTS["opt0_llc3"], PI).build.vectorized


@pytest.mark.sweep
@pytest.mark.parametrize("target", [PI, MAC, X86, PI.model_copy(update={"libc": "musl"})])
def test_parameters_do_not_break_system_headers(llvm, target):
    vectors = "immintrin.h" if target.arch == "x86_64" else "arm_neon.h"
    headers = "".join(
        f"#include <{name}>\n" for name in ("stdlib.h", "math.h", "string.h", vectors)
    )
    text = headers + "void kernel(T *a, T *b) { b[0] = a[N + quot + stride + n]; }"
    macros = {"T": "float", "N": "1", "quot": "2", "stride": "3", "n": "4"}
    compiled = compile_kernel(llvm, kernel_from("k.c", text, macros=macros), O3, target)
    assert "i64 10" in compiled.ir.read_text()


def test_a_header_beside_the_source_counts_but_the_folder_does_not(llvm, tmp_path):
    def hash_in(folder, factor):
        (tmp_path / folder / "inc").mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / "outer.h").write_text('#include "factor.h"\n')
        (tmp_path / folder / "inc" / "factor.h").write_text(f"#define FACTOR {factor}\n")
        text = '#include "outer.h"\n' + SCALE.replace("3", "FACTOR")
        kernel = kernel_from(tmp_path / folder / "k.c", text, flags=Flags(clang=("-Iinc",)))
        return compile_kernel(llvm, kernel, O3, PI).build.object_sha256

    assert hash_in("a $b #c", 3) == hash_in("elsewhere", 3) != hash_in("a $b #c", 5)


def test_a_file_named_in_a_flag_counts(llvm, tmp_path):
    variant = Variant(name="from_file", opt=("@flags.txt",), llc=("-O3",))
    kernel = kernel_from(tmp_path / "k.c", SCALE)
    for level, vectorized in [("-O3", True), ("-O0", False)]:
        (tmp_path / "flags.txt").write_text(level)
        assert compile_kernel(llvm, kernel, variant, PI).build.vectorized == vectorized


@pytest.mark.parametrize(
    ("path", "text", "message"),
    [
        ("my/k.c", "#include <math.h>\n\nint x = ;", r"clang failed: my/k\.c:3:\d+: error"),
        ("my/k.ll", "\ndefine void @kernel() {\n  oops\n}", r"opt failed: my/k\.ll:3:\d+: error"),
        ("k.c", SCALE.replace("kernel", "kernal"), "no function 'kernel'.*mean 'kernal'"),
        ("k.c", "void kernel(float *a) {}", "does not take the 2 arguments"),
    ],
)
def test_a_bad_source_is_explained(llvm, path, text, message):
    with pytest.raises(BuildError, match=message):
        compile_kernel(llvm, kernel_from(path, text, macros={"N": "1"}), O3, PI)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"cpu": "cortex-a67"}, "Did you mean 'cortex-a7"),
        ({"llc": ("-mcpu=cortex-a67",)}, "no aarch64 CPU is called 'cortex-a67'"),
        ({"opt": ("-no-such-flag",)}, "opt failed: .*no-such-flag"),
        ({"opt": ("-mllvm", "-force-vector-width=2")}, "opt failed: .*drop -mllvm"),
        ({"llc": ("-mllvm=-enable-misched",)}, "llc failed: .*drop -mllvm"),
        ({"llc": ("-mcpu=cortex-a725",)}, "no aarch64 CPU is called 'cortex-a725'"),
    ],
)
def test_a_bad_variant_is_explained(llvm, vec_add, fields, message):
    with pytest.raises(BuildError, match=message):
        compile_kernel(llvm, vec_add, Variant(name="bad", **fields), PI)


def test_a_toolchain_without_mlir_or_clang_serves_what_it_can(llvm, vec_add, tmp_path):
    for tool in ("opt", "llc"):
        (tmp_path / tool).symlink_to(llvm.tool(tool))
    bare = open_llvm(str(tmp_path))
    assert compile_kernel(bare, kernel_from("k.ll", MULTIPLY_ADD), O3, PI).object.exists()
    for variant, missing in [(O3, "mlir-opt"), (VARIANTS["clang_O3"], "clang")]:
        with pytest.raises(UnsupportedBuildError, match=f"has no {missing}"):
            compile_kernel(bare, vec_add, variant, PI)


@pytest.mark.parametrize(
    ("definition", "returns", "words"),
    [
        ("void kernel(float *x, double s) {}", None, "takes 's' as f64, but kernel.yaml says f32"),
        ("void kernel(float s, float *x) {}", None, "takes 'x' as f32, but .* says a pointer"),
        ("double kernel(float *x, float s) { return s; }", "f32", "returns f64"),
        ("void kernel(float *x, float s) {}", "f32", "returns nothing"),
    ],
)
def test_types_that_differ_from_the_manifests_are_refused(definition, returns, words):
    args = (
        Buffer(name="x", dtype="f32", shape=(4,), role="inout"),
        Scalar(name="s", dtype="f32", value=2.0),
    )
    signature = Signature(function="kernel", args=args, returns=returns)
    kernel = kernel_from("k.c", definition).model_copy(update={"signature": signature})
    with pytest.raises(BuildError, match=words):
        compile_kernel(open_llvm(None), kernel, VARIANTS["clang_O0"], PI)


def test_ir_of_a_newer_clang_is_named_as_the_cause():
    ir = 'define void @kernel(future %a) {}\n!0 = !{!"Debian clang version 99.1.0"}'
    with pytest.raises(BuildError, match="Try --llvm 99"):
        compile_kernel(open_llvm(None), kernel_from("k.ll", ir), VARIANTS["opt0_llc0"], PI)


def test_a_variant_for_a_cpu_of_the_other_architecture_is_skipped(llvm, vec_add):
    with pytest.raises(UnsupportedBuildError, match="cortex-a53, an aarch64 CPU"):
        compile_kernel(llvm, vec_add, Variant(name="small", cpu="cortex-a53"), X86)
