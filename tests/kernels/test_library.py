"""Every bundled kernel is right in every dtype, and is vectorised where it should be."""

import platform

import pytest

from orchestrator.workspace.kernels import load_kernels
from orchestrator.workspace.lookup import bundled_kernel_names
from tests.support.command import run_orch

ELEMENTWISE = ("vec_add_into", "axpy")
LAYERS = (
    *("matmul", "matmul_tiled", "matmul_tuned"),
    *("conv2d", "depthwise_conv2d", "pointwise_conv2d", "fully_connected"),
)
ONLY_F32 = (
    *("vec_add", "vec_add_noalias", "vec_add_overlap", "vec_add_nosimd", "vec_add_remainder"),
    *("prefix_sum", "dot"),
)
CASES = [(name, "f32") for name in ONLY_F32] + [
    (name, dtype) for name in (*ELEMENTWISE, *LAYERS) for dtype in ("f32", "f16", "i8")
]
SCALAR = ("prefix_sum", "vec_add_nosimd", "matmul")

# Unequal, and multiples of no vector, tile or block, so that every edge and remainder runs.
SIZES = {
    "M": 13, "N": 203, "K": 43, "TILE_M": 5, "TILE_N": 72, "TILE_K": 16, "BLOCK_N": 128,
    "BLOCK_K": 24, "H": 3, "W": 4, "C": 37, "F": 71, "KH": 3, "KW": 2, "STRIDE": 2, "BATCH": 2,
}  # fmt: skip
WHOLE_LIBRARY = ("-k", "all", *(f"--param={name}={size}" for name, size in SIZES.items()))
PI = "devices: {pi: {transport: qemu, profile: raspberry-pi-5}}"


def _run(folder, *options):
    words = ("run", *WHOLE_LIBRARY, "--variant=opt3_llc3", "--budget=0.01", "--format=json")
    rows = run_orch(*words, *options, cwd=folder, status=None).rows
    return {(row["kernel"], row["dtype"], row["variant"]): row for row in rows}


def _assert_right(rows, kernel, dtype, variants=("opt0_llc0", "opt3_llc3")):
    for variant in variants:
        row = rows[kernel, dtype, variant]
        assert row["status"] == "ok", f"{kernel} {dtype} {variant}: {row['message']}"


def test_these_are_all_the_kernels_and_each_has_a_reference():
    kernels = load_kernels(bundled_kernel_names(), dtypes=("f32", "f16", "i8"))
    assert sorted((kernel.name, kernel.dtype) for kernel in kernels) == sorted(CASES)
    assert all(kernel.reference for kernel in kernels)


def test_every_kernel_is_right_natively(tmp_path):
    rows = _run(tmp_path, "--variant=opt0_llc0")
    for case in CASES:
        _assert_right(rows, *case)
    assert not rows["vec_add_nosimd", "f32", "opt3_llc3"]["vectorized"]
    assert rows["vec_add", "f32", "opt3_llc3"]["vectorized"]


def test_every_kernel_is_right_with_llvm_21(tmp_path):
    rows = _run(tmp_path, "--llvm=21")
    for case in CASES:
        _assert_right(rows, *case, variants=["opt3_llc3"])
    assert not rows["vec_add_nosimd", "f32", "opt3_llc3"]["vectorized"]


@pytest.mark.skipif(platform.system() != "Linux", reason="needs user-mode qemu")
def test_every_kernel_is_right_on_the_pi_and_the_expected_ones_are_vectorised(tmp_path):
    (tmp_path / "pi.yaml").write_text(PI)
    rows = _run(tmp_path, "--variant=opt0_llc0", "--hosts=pi.yaml")
    for case in CASES:
        _assert_right(rows, *case)
    scalar = {case for case in CASES if not rows[(*case, "opt3_llc3")]["vectorized"]}
    assert scalar == {(name, dtype) for name, dtype in CASES if name in SCALAR}
    explicit = {name for name, dtype in CASES if rows[name, dtype, "opt0_llc0"]["vectorized"]}
    assert explicit == {"matmul_tuned"}


def test_every_kernel_builds_for_the_mac(orch):
    options = ("--profile=apple-m5", "--variant=opt3_llc3", "--out=out", "--format=json")
    rows = orch("build", *WHOLE_LIBRARY, *options).rows
    assert sorted((row["kernel"], row["dtype"]) for row in rows) == sorted(CASES)
