"""Each row says whether it was checked, and how nearly right it was."""

import json
import re
import shutil

import pytest

from tests.support.command import run_orch
from tests.support.kernels import DOUBLE, VECTORS, write_kernel

A, C = VECTORS
ROOTS = "for (long i = 0; i < N; i++) c[i] = __builtin_sqrtf(a[i] - {});"
ROOTED = "import numpy\ndef reference(a): return {{'c': numpy.sqrt(a - {})}}"
CHOLESKY = """void cholesky(float a[N][N]) {
  for (int i = 0; i < N; i++)
    for (int j = 0; j <= i; j++) {
      for (int k = 0; k < j; k++) a[i][j] -= a[i][k] * a[j][k];
      a[i][j] = i == j ? __builtin_sqrtf(a[i][j]) : a[i][j] / a[j][j];
    }
}"""
MATVEC = """void short_sum(_Float16 a[64][1024], _Float16 *x, float *y) {
  for (int i = 0; i < 64; i++) {
    float sum = 0;
    for (int k = 0; k < 1020; k++) sum += (float)a[i][k] * (float)x[k];
    y[i] = sum;
  }
}"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unchecked")
    kernels = folder / "kernels"
    write_kernel(kernels, "near", f"{DOUBLE} c[7] += 0.25f;", tolerance={"abs": 0.5})
    write_kernel(kernels, "wide", tolerance=100)
    write_kernel(kernels, "nan", ROOTS.format(2), reference=ROOTED.format(2))
    write_kernel(kernels, "half_nan", ROOTS.format(0), reference=ROOTED.format(0))
    write_kernel(kernels, "bare_nan", ROOTS.format(2), reference=None)
    write_kernel(kernels, "bare", reference=None)
    write_kernel(
        kernels, "globals", text="int n; void globals(void) { n++; }", args=[], reference=""
    )
    square = [{**A, "shape": ["N", "N"], "role": "inout"}]
    write_kernel(kernels, "cholesky", text=CHOLESKY, args=square, params={"N": 40}, reference=None)
    write_kernel(
        kernels,
        "short_sum",
        text=MATVEC,
        args=[
            {"name": "a", "dtype": "f16", "shape": [64, 1024]},
            {"name": "x", "dtype": "f16", "shape": [1024]},
            {"name": "y", "dtype": "f32", "shape": [64], "role": "out"},
        ],
        work=64 * 1024,
        reference="def reference(a, x): return {'y': a.astype(float) @ x.astype(float)}",
    )
    chosen = [word for kernel in kernels.iterdir() for word in ("-k", kernel.name)]
    variants = ("--variant", "opt0_llc0", "--variant", "opt3_llc3")
    run_orch("run", *chosen, *variants, "--budget", "0.001", cwd=folder, status=1)
    return folder


def rows_in(folder):
    rows = run_orch("report", "--format", "json", cwd=folder).rows
    return {(row["kernel"], row["variant"]): row for row in rows}


@pytest.fixture(scope="module")
def rows(folder):
    return rows_in(folder)


@pytest.mark.parametrize(
    ("kernel", "variant", "warning"),
    [
        ("nan", "opt3_llc3", "real inputs"),
        ("bare_nan", "opt0_llc0", "real inputs"),
        ("bare_nan", "opt3_llc3", "real inputs"),
        ("cholesky", "opt3_llc3", "real inputs"),
        ("globals", "opt3_llc3", "no outputs"),
        ("wide", "opt3_llc3", "zeros would pass"),
        ("bare", "opt0_llc0", "only with itself"),
    ],
)
def test_a_check_that_could_not_have_failed_is_no_check(rows, kernel, variant, warning):
    row = rows[kernel, variant]
    assert (row["status"], row["checked"], row["max_error"]) == ("ok", False, None)
    assert re.match(f"Not checked: .*{warning}", row["warnings"][0])


def test_a_checked_row_has_its_worst_error(rows):
    bare, near, half = (rows[name, "opt3_llc3"] for name in ("bare", "near", "half_nan"))
    assert (bare["checked"], near["checked"], half["checked"]) == (True, True, True)
    assert (bare["max_error"], near["max_error"]) == (0, pytest.approx(0.25))
    assert half["warnings"][0].startswith("Part of c is expected to be NaN")


def test_a_wrong_answer_gives_the_place_both_values_the_margin_and_the_count(rows):
    row = rows["short_sum", "opt3_llc3"]
    pattern = r"y\[\d+\] is (\S+), but the reference gives (\S+) \(margin (\S+)\); (\d+) of 64 el"
    got, expected, margin, count = map(float, re.match(pattern, row["message"]).groups())
    assert (row["status"], row["checked"]) == ("wrong_answer", True)
    assert margin < abs(got - expected) <= row["max_error"] * 1.001
    assert count > 40


def test_the_table_the_csv_and_the_page_say_so(folder):
    assert "Not checked: the kernel has no outputs." in run_orch("report", cwd=folder).stdout
    assert ",checked,max_error" in run_orch("report", "--format", "csv", cwd=folder).stdout
    run_orch("report", "--html", "page.html", cwd=folder)
    assert "Give the kernel real inputs" in (folder / "page.html").read_text()


def test_a_result_of_format_1_is_judged_by_what_was_kept(folder, tmp_path):
    shutil.copytree(folder / "results", tmp_path / "results")
    for path in tmp_path.glob("results/*/cases/*.json"):
        result = json.loads(path.read_text())
        del result["check"]
        path.write_text(json.dumps(result | {"format_version": 1}))
    checked = {key: row["checked"] for key, row in rows_in(tmp_path).items()}
    expected = {"near": True, "short_sum": True, "nan": False, "globals": False, "bare_nan": None}
    assert {name: checked[name, "opt3_llc3"] for name in expected} == expected
    assert checked["bare", "opt0_llc0"] is False
