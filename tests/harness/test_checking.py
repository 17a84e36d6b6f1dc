"""A time counts only if the output was right."""

import pytest

from tests.support.command import run_orch
from tests.support.kernels import DOUBLE, DOUBLED, VECTORS, write_kernel

BRIEF = ("--budget", "0.001", "--format", "json")
A, C = VECTORS
SUM = 'def reference(a):\n    return {"return": a.astype("f8").sum()}\n'
RETURNS_E_ACUTE = 'def reference():\n    return {"return": 0xE9}\n'

# name: the function's body, and what the message must say
WRONG = {
    "one_element": (f"{DOUBLE} c[777] += 0.001f;", "c[777] is"),
    "last_unwritten": ("for (long i = 0; i < N - 1; i++) c[i] = 2 * a[i];", "c[999] is"),
    "overrun": (f"{DOUBLE} c[N] = 0;", "wrote outside c"),
    "changes_input": (f"{DOUBLE} a[3] = 0;", "changed the input a"),
    "first_call_only": (f"static int calls; if (calls++) return; {DOUBLE}", "1000 of 1000"),
    "wrong_once_warm": (f"static int calls; {DOUBLE} if (++calls > 2) c[5] = 0;", "c[5] is 0"),
}


def write_right_kernels(folder):
    write_kernel(folder, "within_tolerance", f"{DOUBLE} c[7] += 0.001f;", tolerance=0.01)
    write_kernel(folder, "long_input", params={"N": 200_000})
    write_kernel(
        folder,
        "misaligned",
        f"if ((long)a % 64 != 16 || (long)c % 64) return; {DOUBLE}",
        args=[{**A, "offset": 16}, C],
    )
    write_kernel(
        folder,
        "reordered_sum",
        text="float reordered_sum(float *a) { float s = 0; for (long i = N; i--;) s += a[i]; "
        "return s; }",
        args=[A],
        returns="f32",
        reference=SUM,
    )
    write_kernel(
        folder,
        "scalars",
        text="long scalars(signed char i, _Float16 h, double d, long big) "
        "{ return i * (long)(h * d) + big; }",
        args=[
            {"name": "i", "dtype": "i8", "value": -3},
            {"name": "h", "dtype": "f16", "value": 2.5},
            {"name": "d", "dtype": "f64", "value": 4.0},
            {"name": "big", "dtype": "i64", "value": 2**60},
        ],
        returns="i64",
        reference='def reference(i, h, d, big):\n    return {"return": big + i * 10}\n',
    )
    # It traps on the first value that has shrunk to a denormal.
    write_kernel(
        folder,
        "shrinks",
        text="void shrinks(float *a) { for (long i = 0; i < N; i++) { "
        "if (__builtin_fabsf(a[i]) < 0x1p-126f) __builtin_trap(); a[i] *= 0.53f; } }",
        args=[{**A, "role": "inout"}],
        reference='def reference(a):\n    print("noise")\n    return {"a": a * 0.53}\n',
    )
    write_kernel(
        folder,
        "from_ir",
        source="kernel.ll",
        text="define i32 @from_ir() {\n  ret i32 ${N}\n}\n",
        args=[],
        returns="i32",
        reference='def reference(N):\n    return {"return": N}\n',
    )


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checking")
    kernels = folder / "kernels"
    for name, (body, _) in WRONG.items():
        write_kernel(kernels, name, body)
    write_kernel(kernels, "far_element", f"{DOUBLE} c[199998] = 0;", params={"N": 200_000})
    write_kernel(
        kernels,
        "null_result",
        text="float *null_result(float *a) { return 0; }",
        args=[A, {**C, "role": "result"}],
    )
    write_kernel(
        kernels,
        "unsaturated",
        text="void unsaturated(signed char *a, signed char *c) { " + DOUBLE + " }",
        args=[{**A, "dtype": "i8"}, {**C, "dtype": "i8"}],
        reference='def reference(a):\n    return {"c": (2 * a.astype(int)).clip(-128, 127)}\n',
    )
    write_right_kernels(kernels)
    chosen = [word for kernel in kernels.iterdir() for word in ("-k", kernel.name)]
    outcome = run_orch("run", *chosen, "--variant", "opt3_llc3", *BRIEF, cwd=folder, status=1)
    return {row["kernel"]: row for row in outcome.rows}


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        *((name, cause) for name, (_, cause) in WRONG.items()),
        ("far_element", "c[199998] is 0"),
        ("null_result", "null pointer"),
        ("unsaturated", "elements are wrong"),
    ],
)
def test_a_wrong_kernel_gets_no_time(rows, kernel, cause):
    row = rows[kernel]
    assert (row["status"], row["median_ns"], row["speedup"]) == ("wrong_answer", None, None)
    assert cause in row["message"]


@pytest.mark.parametrize(
    "kernel",
    [
        "within_tolerance",
        "long_input",
        "misaligned",
        "reordered_sum",
        "scalars",
        "shrinks",
        "from_ir",
    ],
)
def test_a_right_kernel_passes(rows, kernel):
    assert (rows[kernel]["status"], rows[kernel]["message"]) == ("ok", None)


def test_a_latin_1_source_is_built_from_its_bytes_and_its_run_opens_again(orch, tmp_path):
    write_kernel(tmp_path, "old", args=[], returns="i32", reference=RETURNS_E_ACUTE)
    [source] = (tmp_path / "old").glob("*.c")
    source.write_bytes(b'/* caf\xe9 */ int old(void) { return (unsigned char)"\xe9"[0]; }')
    [row] = orch("run", "-k", "old", "--variant", "opt3_llc3", *BRIEF).rows
    assert row["status"] == "ok"
    assert "old" in orch("explain", "latest").stdout


def test_without_a_reference_opt0_llc0_is_taken_as_right(orch, tmp_path):
    body = f"{DOUBLE}\n#ifdef SLIP\nc[9] = 7;\n#endif\n"
    write_kernel(tmp_path, "bare", body, reference=None, variants={"slip": {"clang": ["-DSLIP"]}})
    variants = ("--variant", "opt3_llc3", "--variant", "slip")
    good, bad = orch("run", "-k", "bare", *variants, *BRIEF, status=1).rows
    assert (good["status"], bad["status"]) == ("ok", "wrong_answer")
    assert "c[9] is 7, but opt0_llc0 gives" in bad["message"]


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("def reference(a):\n    return 1 / 0\n", "reference.py:2: ZeroDivisionError"),
        ("def reference(a:\n", "SyntaxError"),
        ("def other(a): pass\n", "no function `reference`"),
        (DOUBLED.replace('"c"', '"d"'), 'Return {"c": ...}'),
        (DOUBLED.replace("2 * a", "a[:5]"), "shape (5,)"),
    ],
)
def test_a_broken_reference_is_named_before_anything_runs(orch, tmp_path, reference, cause):
    write_kernel(tmp_path, "kernel", reference=reference)
    assert cause in orch("run", "-k", "kernel", status=2).stderr
    assert not (tmp_path / "results").exists()
