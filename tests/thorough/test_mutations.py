"""Every wrong version of a bundled kernel is caught, and no right one is refused, whatever the
seed of the inputs, and whether the outputs come from a reference or from opt0_llc0."""

import numpy as np
import pytest

from orchestrator.harness.data import data_path, numpy_type
from orchestrator.harness.layout import lay_out
from orchestrator.kinds.kernel.load import load_kernels
from orchestrator.workspace.kernels.lookup import bundled_kernel_names
from tests.support.checking import FAST_MATH, VARIANTS, Checker
from tests.support.mutants import reordered_versions, retyped, wrong_versions

SEEDS = range(20)
EVERY = ("f32", "f16", "i8")
FLOATS = ("f32", "f16", "f64")
# Each leaves a remainder.
SIZES = [
    ("matmul", EVERY, {"M": 5, "N": 19, "K": 4099}),
    ("matmul_tiled", EVERY, {"M": 5, "N": 19, "K": 4099}),
    ("matmul_tiled", ("f16",), {"M": 33, "N": 67, "K": 131}),
    ("matmul_tuned", EVERY, {"M": 7, "N": 19, "K": 4099}),
    ("matmul_tuned", ("f16",), {"M": 7, "N": 19, "K": 20_003}),
    ("fully_connected", EVERY, {"C": 4099, "F": 67}),
    ("fully_connected", ("f16",), {"C": 12_003, "F": 35}),
    ("pointwise_conv2d", EVERY, {"H": 2, "W": 3, "C": 1027, "F": 19}),
    ("conv2d", EVERY, {"H": 2, "W": 3, "C": 259, "F": 19}),
    ("depthwise_conv2d", EVERY, {"H": 2, "W": 3, "C": 19, "KH": 33, "KW": 35}),
    ("dot", FLOATS, {"N": 1027}),
    ("dot", ("f16",), {"N": 20_002}),
    ("dot", ("f32",), {"N": 200_003}),
    ("prefix_sum", FLOATS, {"N": 4099}),
    ("axpy", EVERY, {"N": 1027}),
    ("vec_add_into", EVERY, {"N": 1027}),
    ("vec_add", ("f32",), {"N": 200_003}),
    *((f"vec_add_{kind}", ("f32",), {"N": 1027}) for kind in ("noalias", "overlap", "nosimd")),
    ("vec_add_remainder", ("f32",), {"N": 1023}),
]
# Other ways to do a matmul.
SAME_JOBS = {"matmul_scheduled", "matmul_threads", "gemv_int8"}
CASES = [(name, dtype, params) for name, dtypes, params in SIZES for dtype in dtypes]
TILED = VARIANTS["opt3_llc3"].model_copy(
    update={
        "name": "tiled",
        "mlir_passes": ("convert-linalg-to-affine-loops", "affine-loop-tile{tile-size=8}"),
    }
)


def kernel_of(name, dtype, params):
    sizes = {key: (value,) for key, value in params.items()}
    is_offered = name not in ("dot", "prefix_sum")
    (kernel,) = load_kernels([name], sizes, (dtype,) if is_offered else ())
    return kernel if is_offered else retyped(kernel, dtype)


def right_versions(kernel):
    variants = [*VARIANTS.values(), FAST_MATH, *kernel.variants]
    if kernel.source.language == "mlir" and not (kernel.mlir_passes or kernel.signature.results):
        variants.append(TILED)
    versions = {v.name: (kernel, v) for v in variants if kernel.c_source or v.clang is None}
    return versions | {name: (each,) for name, each in reordered_versions(kernel).items()}


def small_size(layouts):
    """So that under every seed a few outputs are small, and not zero already."""
    (output,) = layouts[0].outputs
    expected = (data_path(layout.outputs[0].expected) for layout in layouts)
    sizes = (np.abs(np.fromfile(path, numpy_type(output.dtype)) * 1.0) for path in expected)
    return round(1.5 * max(float(np.quantile(each[each > 0], 0.05)) for each in sizes), 3)


def test_the_cases_cover_the_library_with_over_200_wrong_versions():
    assert {name for name, _, _ in CASES} == set(bundled_kernel_names()) - SAME_JOBS
    assert sum(len(wrong_versions(kernel_of(*case), 1)) for case in CASES) >= 200


@pytest.mark.parametrize("case", CASES, ids=lambda c: f"{c[0]}-{c[1]}-{max(c[2].values())}")
def test_wrong_versions_are_caught_and_right_ones_pass(case, tmp_path):
    kernel, checker = kernel_of(*case), Checker(tmp_path)
    layouts = {f"seed {seed}": lay_out(kernel, seed) for seed in SEEDS}
    wrong = wrong_versions(kernel, small_size(list(layouts.values())))
    bare = kernel.model_copy(update={"reference": None})
    layouts |= {f"seed {seed}, no reference": lay_out(bare, seed) for seed in SEEDS[:3]}
    oracle = checker.compile(kernel, VARIANTS["opt0_llc0"])

    def outcomes(versions):
        for name, version in versions.items():
            code = checker.compile(*version)
            for inputs, layout in layouts.items():
                yield f"{name}, {inputs}", checker.check(code, layout, oracle)

    refused = [
        (name, outcome.message, outcome.check, outcome.warnings)
        for name, outcome in outcomes(right_versions(kernel))
        if outcome.status != "ok" or outcome.check.unchecked or outcome.warnings
    ]
    missed = [
        name
        for name, outcome in outcomes({name: (each,) for name, each in wrong.items()})
        if outcome.status != "wrong_answer" or " gives " not in outcome.message
    ]
    assert (refused, missed) == ([], [])
