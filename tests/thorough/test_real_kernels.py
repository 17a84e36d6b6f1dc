"""Kernels as people write them: C's habits, C++, assembly, packed inputs, other compilers."""

import platform
import subprocess
from textwrap import dedent

import pytest

from orchestrator.schema.errors import InputError
from tests.support.built import GCC
from tests.support.command import need, need_qemu
from tests.support.folders import BEST, QEMU, faults, measured, write_folder
from tests.support.kernels import DOUBLE, VECTORS, write_kernel

EACH_WAY = ("opt0_llc0", "opt3_llc3", "clang_O3", "gcc")
HEAD = "void k(float *a, float *c)"


@pytest.fixture(autouse=True)
def _gcc():
    need(GCC["cc"].get(f"{platform.machine()}-linux", "gcc"))


def links_for_macos(orch, folder, *variants):
    chosen = (f"--variant={name}" for name in variants)
    rows = orch("build", "-k", folder, "--profile=apple-m5", "--format=json", *chosen).rows
    return {row["status"] for row in rows} == {"ok"}


@pytest.mark.parametrize(
    "text",
    [
        f"static {HEAD} {{ {DOUBLE} }}",
        '#include "k.h"',
        f"inline {HEAD} {{ {DOUBLE} }}",
        f"void gone(void); void unused(void) {{ gone(); }} {HEAD} {{ {DOUBLE} }}",
        f"void gone(void); {HEAD} {{ {DOUBLE} }} int main(void) {{ gone(); }}",
    ],
    ids=["static", "static in a header", "inline", "unused", "main"],
)
def test_c_as_people_write_it(tmp_path, orch, text):
    folder = write_kernel(tmp_path, "k", text=text, variants={"gcc": GCC})
    (folder / "k.h").write_text(f"static inline {HEAD} {{ {DOUBLE} }}")
    assert faults(measured(folder, variants=EACH_WAY)) == {}
    assert links_for_macos(orch, folder, "opt0_llc0", "clang_O3")


@pytest.mark.parametrize("variant", ["opt3_llc3", "gcc"])
def test_a_param_that_a_header_also_uses_is_kept_out_as_the_message_says(tmp_path, variant):
    text = f'#include "lib.h"\n{HEAD} {{ twice(1000, a, c); }}'
    folder = write_kernel(tmp_path, "k", text=text, variants={"gcc": GCC})
    (folder / "lib.h").write_text(f"static void twice(int N, float *a, float *c) {{ {DOUBLE} }}")
    (row,) = measured(folder, variants=(variant,))
    assert row.status == "build_failed" and row.message.endswith("macros: []")
    with (folder / "kernel.yaml").open("a") as manifest:
        manifest.write("macros: []\n")
    assert faults(measured(folder, variants=(variant,))) == {}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
def test_vector_math_links_with_the_devices_libmvec(tmp_path):
    folder = write_kernel(
        tmp_path,
        "k",
        text=f"#include <math.h>\n{HEAD} {{ for (long i = 0; i < N; i++) c[i] = expf(a[i]); }}",
        reference='import numpy\ndef reference(a):\n    return {"c": numpy.exp(a)}',
        libs=["m", "mvec"],
        variants={"mvec": {"clang": "-ffast-math -fveclib=libmvec"}},
    )
    assert faults(measured(folder, variants=("mvec",))) == {}
    assert any(b"_ZGV" in path.read_bytes() for path in tmp_path.glob("results/objects/*/*"))


TEMPLATE = """
    #include <algorithm>
    #include <lib/twice.hpp>
    #include <stdexcept>
    #include <string>
    #include <vector>
    namespace blas {
    template <class T, int Size> void twice(const T *a, T *c) {
      std::vector<T> own(a, a + Size);
      try { throw std::runtime_error(std::to_string(Size)); } catch (const std::exception &) {}
      std::transform(own.begin(), own.end(), c, [](T x) { return x * factor(); });
    }
    }
"""


def test_a_template_with_the_standard_library_headers_and_a_second_source(tmp_path, orch):
    need_qemu()
    need("aarch64-linux-gnu-g++")
    folder = write_kernel(
        tmp_path,
        "k",
        source=["k.cc", "*.cpp"],
        function="blas::twice<float, ${N}>",
        include_dirs="include",
        flags={"cflags": "-std=c++20"},
        variants={"gcc": GCC},
    )
    files = {
        "k.cc": TEMPLATE,
        "include/lib/twice.hpp": "int factor();",
        "factor.cpp": "#include <vector>\nstd::vector<int> v{2};\nint factor() { return v[0]; }",
    }
    write_folder(tmp_path, "k", files)
    inventory = "devices: {here: {transport: local}, pi: {transport: qemu}}"
    assert faults(measured(folder, inventory=inventory, variants=EACH_WAY)) == {}
    assert faults(measured(folder, variants=BEST, llvm=("21",))) == {}
    assert links_for_macos(orch, folder, "opt3_llc3")
    assert "hot loop" in orch("explain", "-k", folder, "--variant=opt3_llc3").stdout


@pytest.mark.parametrize(
    "text",
    [
        f"template <class T> void k(const T *a, T *c) {{ {DOUBLE} }}",
        f"void k(double *, double *) {{}} {HEAD} {{ {DOUBLE} }}",
        f'extern "C" {HEAD} {{ {DOUBLE} }}',
        "struct one { float x; };\n"
        "static void k(const one *a, one *c) { for (int i = 0; i < N; i++) c[i].x = 2 * a[i].x; }",
    ],
    ids=["deduced", "overloaded", "extern C", "other pointers"],
)
def test_cxx_is_called_by_its_plain_name(tmp_path, text):
    folder = write_kernel(tmp_path, "k", source="k.cpp", text=text, variants={"gcc": GCC})
    assert faults(measured(folder, variants=EACH_WAY)) == {}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("void kk(float *a, float *c) {}", "defines no function 'k' that others can call"),
        ("void k(float *a) {}", "cannot be called with the `args` of kernel.yaml"),
        ("template <int R> void k(float *a, float *c) {}", "give a template's arguments"),
        ("void k(float *a, float *c) { oops; }", "k.cc:1:30: error: use of undeclared"),
    ],
)
def test_cxx_that_cannot_be_called_says_why(tmp_path, text, words):
    (row,) = measured(write_kernel(tmp_path, "k", source="k.cc", text=text), variants=BEST)
    assert row.status == "build_failed" and words in row.message


def test_an_archive_is_linked_and_a_change_to_it_is_seen(tmp_path):
    text = f"float factor(void); {HEAD} {{ for (int i = 0; i < N; i++) c[i] = factor() * a[i]; }}"
    folder = write_kernel(tmp_path, "k", text=text, libs=["own"])
    for factor, status in ((2, "ok"), (3, "wrong_answer")):
        (folder / "f.c").write_text(f"float factor(void) {{ return {factor}; }}")
        subprocess.run("cc -c f.c && ar rcs libown.a f.o", shell=True, cwd=folder, check=True)
        assert [row.status for row in measured(folder, variants=BEST)] == [status]


CHOLESKY = """
    #include <math.h>
    void k(const float *a, float *l, const float *shift) {
      for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) {
          float sum = a[i * N + j] + (shift ? *shift : 0);
          for (int n = 0; n < j - FLAW && j <= i; n++) sum -= l[i * N + n] * l[j * N + n];
          l[i * N + j] = j > i ? 0 : i == j ? sqrtf(sum) : sum / l[j * N + j];
        }
    }
"""
POSITIVE = """
    import numpy as np
    def inputs(rng, N, **others):
        half = rng.standard_normal((N, N))
        return {"a": half @ half.T + N * np.eye(N)}
"""


@pytest.mark.parametrize(
    "reference", ['def reference(a):\n    return {"l": np.linalg.cholesky(a)}', ""]
)
def test_a_factorisation_is_checked_on_a_positive_definite_matrix(tmp_path, reference):
    manifest = """
        source: k.c
        params: {N: 48, FLAW: 0}
        args:
          - {name: a, dtype: f32, shape: [N, N]}
          - {name: l, dtype: f32, shape: [N, N], role: out}
          - {name: shift, value: null}
        reference: reference.py
        variants: {flawed: {params: {FLAW: 1}}, fast: {cflags: -ffast-math}}
    """
    files = {"kernel.yaml": manifest, "k.c": CHOLESKY, "reference.py": dedent(POSITIVE) + reference}
    rows = measured(write_folder(tmp_path, "k", files), variants=(*BEST, "flawed", "fast"))
    assert [(row.status, row.checked) for row in rows] == [
        ("ok", True), ("wrong_answer", True), ("ok", True),
    ]  # fmt: skip


SETUPS = """
    #include <unistd.h>
    void pack(float *a, float *c, float *s) {
      usleep(50000);
      for (int i = 0; i < N; i++) s[i] = 2 * a[i];
    }
    void k(float *a, float *c, float *s) { for (int i = 0; i < N; i++) c[i] = s[i]; }
    void in_place(float *a, float *c, float *s) { for (int i = 0; i < N; i++) a[i] *= 2; }
    void copy(float *a, float *c, float *s) { for (int i = 0; i < N; i++) c[i] = a[i]; }
    void too_far(float *a, float *c, float *s) { pack(a, c, s); s[N] = 0; }
"""


@pytest.mark.parametrize("reference", [{}, {"reference": None}], ids=["reference", "none"])
def test_setup_packs_each_set_of_inputs_and_is_not_timed(tmp_path, reference):
    variants = {
        "in_place": {"setup": "in_place", "function": "copy"},
        "unpacked": {"setup": None},
        "too_far": {"setup": "too_far"},
    }
    args = [*VECTORS, {"name": "s", "dtype": "f32", "shape": ["N"], "role": "scratch"}]
    keys = {"args": args, "setup": "pack", "variants": variants, **reference}
    folder = write_kernel(tmp_path, "k", text=dedent(SETUPS), **keys)
    packed, in_place, too_far, unpacked = measured(folder, variants=(*BEST, *variants))
    assert faults([packed, in_place]) == {}
    assert packed.median_ns < 25e6 and packed.working_set_bytes == 8000
    assert (unpacked.status, too_far.message[:15]) == ("wrong_answer", "wrote outside s")


def test_a_variants_source_replaces_the_kernels_and_may_call_the_rest(tmp_path):
    body = "for (int i = 0; i < N; i++) c[i] = {} * a[i];"
    files = {
        "k.c": f"float factor(void); {HEAD} {{ {body.format('factor()')} }}",
        "two.c": "float factor(void) { return 2; }",
        "three.c": "float factor(void) { return 3; }",
        "own.c": f"float factor(void); {HEAD} {{ {body.format('factor()')} }}",
        "wrong.cc": f"static {HEAD} {{ {body.format(3)} }}",
        "header.c": '#include "wrong.cc"',
        "other.c": "void other(void) {}",
    }
    variants = {name: {"source": name} for name in [*files][2:]}
    folder = write_kernel(tmp_path, "k", source=["k.c", "two.c"], variants=variants)
    write_folder(tmp_path, "k", files)
    assert {row.variant: row.status for row in measured(folder, variants=(*variants,))} == {
        "three.c": "wrong_answer", "own.c": "ok", "wrong.cc": "wrong_answer",
        "header.c": "wrong_answer", "other.c": "build_failed",
    }  # fmt: skip


def test_a_variant_may_not_change_the_job(tmp_path):
    folder = write_kernel(tmp_path, "k", variants={"less": {"params": {"N": 10}}})
    with pytest.raises(InputError, match="its params change a, so it would do another job"):
        measured(folder)


@pytest.mark.parametrize("dtype", ["u16", "u32", "u64", "bf16"])
def test_further_dtypes(tmp_path, dtype):
    need_qemu()
    ends = (
        {"init": {"low": 2 ** (int(dtype[1:]) - 2), "high": 2 ** (int(dtype[1:]) - 1) - 2**12}}
        if "u" in dtype
        else {}
    )
    args = [{**VECTORS[0], "dtype": "T", **ends}, {**VECTORS[1], "dtype": "T"}]
    text = "void k(T *a, T *c) { for (int i = 0; i < N; i++) c[i] = (T)FACTOR * a[i]; }"
    keys = {"params": {"N": 100, "FACTOR": 2}, "variants": {"wrong": {"params": {"FACTOR": 3}}}}
    folder = write_kernel(tmp_path, "k", text=text, args=args, dtypes=[dtype], **keys)
    inventory = "devices: {here: {transport: local}, pi: {transport: qemu}}"
    llvm = ("21",) if dtype == "bf16" else ()
    rows = measured(folder, inventory=inventory, variants=(*BEST, "wrong"), llvm=llvm)
    assert [(row.status, row.checked) for row in rows] == [("ok", True), ("wrong_answer", True)] * 2


def test_a_compiler_that_is_missing_or_for_another_machine_is_skipped(tmp_path):
    need_qemu()
    variants = {"gone": {"cc": "no-such-cc"}, "mac": {"cc": {"aarch64-macos": "cc"}}}
    if platform.machine() == "x86_64":
        variants["native"] = {"cc": "gcc"}
    rows = measured(
        write_kernel(tmp_path, "k", variants=variants), inventory=QEMU, variants=(*variants,)
    )
    words = (
        "no compiler no-such-cc here",
        "no compiler for aarch64-linux",
        "gcc builds for x86_64",
    )
    for row, own in zip(rows, words, strict=False):
        assert row.status == "skipped" and own in row.message


def test_gcc_sees_a_changed_header(tmp_path):
    text = f'#include "f.h"\n{HEAD} {{ for (int i = 0; i < N; i++) c[i] = F * a[i]; }}'
    folder = write_kernel(tmp_path, "k", text=text, variants={"gcc": GCC})
    for factor, status in ((2, "ok"), (3, "wrong_answer")):
        (folder / "f.h").write_text(f"#define F {factor}")
        assert [row.status for row in measured(folder, variants=("gcc",))] == [status]


def test_the_bundled_micro_kernels_are_right_at_any_size_and_explained(tmp_path, orch):
    need_qemu()
    (tmp_path / "lab.yaml").write_text("devices: {here: {transport: local}, pi: {transport: qemu}}")
    own = [f"{isa}_{way}" for isa in ("neon", "avx2") for way in ("intrinsics", "assembly")]
    words = ("-k", "gemv_int8", "--param=N=77", "--param=K=43", *(f"--variant={v}" for v in own))
    rows = orch("run", "--hosts=lab.yaml", *words, "--budget=0.001", "--format=json").rows
    assert [(row["status"], row["checked"]) for row in rows if row["device"] == "pi"] == [
        ("ok", True), ("ok", True), ("skipped", False), ("skipped", False),
    ]  # fmt: skip
    assert rows[-1]["message"] == "it requires avx2, which this CPU lacks."
    assert links_for_macos(orch, "gemv_int8", *own[:2])
    explained = orch(
        "explain", "-k", "gemv_int8", "--profile=raspberry-pi-5", "--variant=neon_assembly"
    )
    assert explained.stdout.count("sdot") >= 8
