"""Kernels that are no sums of products: the right one passes, and a slip in it is caught."""

import pytest

from orchestrator.harness.layout import lay_out
from orchestrator.kinds.kernel.load import load_kernels
from tests.support.checking import FAST_MATH, VARIANTS, Checker
from tests.support.kernels import write_kernel

EACH = "for (long i = 0; i < N; i++)"
SUM = "T s = 0; for (long i = 0; i < N - SLIP; i++) s +="
ROWS = "for (long r = 0; r < M; r++) { T s = 0; for (long i = 0; i < N - SLIP; i++) s +="
# name: the body, the answer, the range of x, N, and how many outputs there are
KERNELS = {
    "wide_exp": (
        f"{EACH} {{ y[i] = expf(x[i]); y[i] *= !SLIP || y[i] > (sizeof(T) < 4 ? 1e-2 : 1e-5); }}",
        "np.exp(x)", ("-8 - WIDE", "8 + WIDE"), 4096, "N",
    ),
    "two_scales": (
        f"{EACH} y[i] = i % 2 ? x[i] : SLIP ? 0 : x[i] * (T)TINY;",
        "x * np.resize([TINY, 1], x.size)", None, 4096, "N",
    ),
    "gelu": (
        f"{EACH} y[i] = (T)0.5 * x[i] * (1 + (T)erff(x[i] * (SLIP ? 0.6f : 0.70710678f)));",
        "0.5 * x * np.vectorize(math.erfc)(-x / 2**0.5)", (-8, 8), 4096, "N",
    ),
    "one_less_cos": (
        f"{EACH} y[i] = 1 - (T)cosf(x[i]) + SLIP * (T)0.01;", "1 - np.cos(x)", None, 4096, "N",
    ),
    "arc_cosine": (
        f"{EACH} y[i] = acosf(x[i - (SLIP && i > 9)]);", "np.arccos(x)", None, 4096, "N",
    ),
    "floor": (f"{EACH} y[i] = floorf(x[i] * 3) + SLIP;", "np.floor(x * 3)", (1, 5), 4096, "N"),
    "softmax": (
        f"{SUM} (T)expf(x[i]); {EACH} y[i] = (T)expf(x[i]) / s;",
        "np.exp(x) / np.exp(x).sum()", None, "SHORT", "N",
    ),
    "rms_norm": (
        f"{SUM} x[i] * x[i]; {EACH} y[i] = x[i] / sqrtf(s / N);",
        "x / np.sqrt(np.mean(x * x))", (1, 2), "SHORT", "N",
    ),
    "norm": (f"{SUM} x[i] * x[i]; *y = sqrtf(s);", "np.sqrt(x @ x)", (1, 2), "SHORT", 1),
    "mean": (f"{SUM} x[i]; *y = s / N;", "x.mean()", None, 1024, 1),
    "squares": (f"{SUM} x[i] * x[i]; *y = s;", "x @ x", None, 400, 1),
    "positive_sum": (f"{SUM} x[i]; *y = s;", "x.sum()", (0, 1), 2000, 1),
    "narrow_sum": (f"{SUM} x[i]; *y = s;", "x.sum()", (1, 1.01), 500, 1),
    "relu_layer": (
        f"{ROWS} x[i] * x[(i + r + 1) * (r + 2) % N]; y[r] = s > 0 ? s : 0; }}",
        "[max(x @ x[(np.arange(N) + r + 1) * (r + 2) % N], 0) for r in range(M)]", None, 1021, "M",
    ),
    "after_the_largest": (
        f"long at = 0; {EACH} if (x[i] >= x[at]) at = i; *y = x[(at + SLIP + 1) % N];",
        "x[(np.argmax(x) + 1) % N]", None, 16, 1,
    ),
}  # fmt: skip
# In FP16, two of its inputs may be the same.
CASES = [(n, d) for n in KERNELS for d in ("f32", "f16") if (n, d) != ("after_the_largest", "f16")]


def kernel_of(folder, name, dtype, slip):
    body, answer, limits, size, outputs = KERNELS[name]
    is_half = dtype == "f16"
    size = (12 if is_half else 4000) if size == "SHORT" else size
    params = {"N": size, "M": 200, "SLIP": slip, "WIDE": 0 if is_half else 12}
    params["TINY"] = 2.0**-9 if is_half else 2.0**-40
    init = {"init": dict(zip(("low", "high"), limits, strict=True))} if limits else {}
    path = write_kernel(
        folder / str(slip),
        name,
        text=f"#include <math.h>\nvoid k(T *x, T *y) {{ {body} }}",
        function="k",
        params=params,
        dtypes=[dtype],
        args=[
            {"name": "x", "dtype": "T", "shape": ["N"], **init},
            {"name": "y", "dtype": "T", "shape": [outputs], "role": "out"},
        ],
        work="N * M" if outputs == "M" else "N",
        reference="import math\nimport numpy as np\ndef reference(x, N, M, TINY):\n"
        f"    x = x.astype(float)\n    return {{'y': {answer}}}\n",
    )
    return load_kernels([str(path)])[0]


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_the_right_one_passes_and_a_slip_is_caught(name, dtype, tmp_path):
    kernel, checker = kernel_of(tmp_path, name, dtype, 0), Checker(tmp_path)
    oracle = checker.compile(kernel, VARIANTS["opt0_llc0"])
    codes = [oracle, checker.compile(kernel, FAST_MATH)]
    codes.append(checker.compile(kernel_of(tmp_path, name, dtype, 1)))
    surprises = []
    for subject in (kernel, kernel.model_copy(update={"reference": None})):
        for seed in range(10 if subject.reference else 4):
            layout = lay_out(subject, seed)
            for code, status in zip(codes, ("ok", "ok", "wrong_answer"), strict=True):
                if (outcome := checker.check(code, layout, oracle)).status != status:
                    surprises.append((bool(subject.reference), seed, outcome.message))
    assert surprises == []
