"""Every bundled kernel is right in every dtype, and is vectorised where it should be."""

import platform
from dataclasses import replace

import pytest

from orchestrator.devices.jobs import Sampling
from orchestrator.runner.plan import make_plan
from orchestrator.runner.run import run_plan
from orchestrator.schema.events import ignore
from orchestrator.schema.request import Request
from orchestrator.workspace.kernels.lookup import bundled_kernel_names
from tests.support.command import need_qemu

DTYPES = ("f32", "f16", "i8")
ELEMENTWISE = ("vec_add_into", "axpy")
LAYERS = (
    *("matmul", "matmul_tiled", "matmul_tuned", "matmul_scheduled"),
    *("conv2d", "depthwise_conv2d", "pointwise_conv2d", "fully_connected"),
)
ONLY_F32 = (
    *("vec_add", "vec_add_noalias", "vec_add_overlap", "vec_add_nosimd", "vec_add_remainder"),
    *("prefix_sum", "dot"),
)
CASES = [(name, "f32") for name in ONLY_F32] + [
    (name, dtype) for name in (*ELEMENTWISE, *LAYERS) for dtype in DTYPES
]
CASES += [("gemv_int8", "i8"), ("matmul_threads", "f32")]
SCALAR = ("prefix_sum", "vec_add_nosimd", "matmul")

# Unequal, and multiples of no vector, tile or block, so that every edge and remainder runs.
SIZES = {
    "M": 13, "N": 203, "K": 43, "TILE_M": 5, "TILE_N": 72, "TILE_K": 16, "BLOCK_N": 128,
    "BLOCK_K": 24, "H": 3, "W": 4, "C": 37, "F": 71, "KH": 3, "KW": 2, "STRIDE": 2, "BATCH": 2,
}  # fmt: skip
PI = "devices: {pi: {transport: qemu, profile: raspberry-pi-5}}"
BOTH = ("opt0_llc0", "opt3_llc3")


def _checked(folder, inventory=None, kernels=None, **request):
    """Runs each case once, insists that it is right, and tells which are vectorised."""
    if inventory:
        (folder / "hosts.yaml").write_text(inventory)
        request["hosts"] = str(folder / "hosts.yaml")
    params = {name: (size,) for name, size in SIZES.items()}
    if kernels:
        params = {name: params[name] for name in ("M", "N", "K", "BLOCK_N", "BLOCK_K")}
    names = kernels or bundled_kernel_names()
    plan = make_plan(
        Request(kernels=names, params=params, dtypes=DTYPES, results=folder / "results", **request)
    )
    once = Sampling(min_rounds=1, max_rounds=1)
    results = run_plan(replace(plan, sampling=once), ignore).results
    assert [(each.case, each.message) for each in results if each.status != "ok"] == []
    assert {each.checked_against for each in results} == {"reference"}
    return {(r.case.kernel, r.case.dtype, r.case.variant): r.build.vectorized for r in results}


def _all_cases_in(variants):
    return {(*case, variant) for case in CASES for variant in variants}


def test_every_kernel_is_right_natively(tmp_path):
    vectorised = _checked(tmp_path, variants=BOTH)
    assert set(vectorised) == _all_cases_in(BOTH)
    assert vectorised["vec_add", "f32", "opt3_llc3"]
    assert not vectorised["vec_add_nosimd", "f32", "opt3_llc3"]


def test_every_kernel_is_right_with_llvm_21(tmp_path):
    vectorised = _checked(tmp_path, variants=("opt3_llc3",), llvm=("21",))
    assert set(vectorised) == _all_cases_in(["opt3_llc3"])
    assert not vectorised["vec_add_nosimd", "f32", "opt3_llc3"]


def test_every_kernel_is_right_on_the_pi_and_the_expected_ones_are_vectorised(tmp_path):
    need_qemu()
    assert _checked(tmp_path, PI, variants=BOTH) == {
        (name, dtype, variant): name == "matmul_tuned"
        or (name == "matmul_scheduled" and dtype != "i8")
        or (variant == "opt3_llc3" and name not in SCALAR)
        for name, dtype, variant in _all_cases_in(BOTH)
    }


def test_the_tuned_matmul_is_right_on_arm_without_fp16_or_dot_products(tmp_path):
    need_qemu()
    inventory = PI + "\nvariants: {old: {cpu: cortex-a53}}"
    vectorised = _checked(tmp_path, inventory, ("matmul_tuned",), variants=("old",))
    assert list(vectorised.values()) == [True] * len(DTYPES)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
def test_the_tuned_matmul_is_right_with_narrower_x86_vectors(tmp_path):
    inventory = "devices: {here: {transport: local}}\nvariants: {avx2: {cpu: x86-64-v3}, "
    inventory += "sse2: {cpu: x86-64}}"
    vectorised = _checked(tmp_path, inventory, ("matmul_tuned",), variants=("avx2", "sse2"))
    assert list(vectorised.values()) == [True] * 2 * len(DTYPES)


def test_every_kernel_builds_for_the_mac(orch):
    sizes = (f"--param={name}={size}" for name, size in SIZES.items())
    options = ("--profile=apple-m5", "--variant=opt3_llc3", "--out=out", "--format=json")
    rows = orch("build", "-k", "all", *sizes, *options).rows
    assert sorted((row["kernel"], row["dtype"]) for row in rows) == sorted(CASES)
