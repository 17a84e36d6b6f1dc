"""What the check asks of a reference, and of the link to a device."""

import numpy as np

from orchestrator.harness.data import PERIOD, data_path
from orchestrator.harness.layout import lay_out
from orchestrator.kinds.kernel.load import load_kernels
from tests.support.checking import Checker
from tests.support.kernels import write_kernel

SUM = (
    "_Float16 k(_Float16 *a) { _Float16 s = 0; for (long i = 0; i < N; i++) s += a[i]; return s; }"
)
COUNTING = """
from pathlib import Path
def reference(a):
    with Path(__file__).with_name("calls").open("a") as calls:
        print(file=calls)
    return {"return": ANSWER}
"""


def sum_kernel(folder, answer="a.astype(float).sum()", text=SUM, size=200, **keys):
    path = write_kernel(
        folder,
        "k",
        text=text,
        params={"N": size},
        args=[{"name": "a", "dtype": "f16", "shape": ["N"], **keys}],
        returns="f16",
        reference=COUNTING.replace("ANSWER", answer),
    )
    return load_kernels([str(path)])[0]


def test_the_reference_is_called_once_until_its_data_are_damaged(tmp_path):
    kernel, calls = sum_kernel(tmp_path, size=201), tmp_path / "k/calls"
    layout = lay_out(kernel)
    calls.unlink()
    assert lay_out(kernel) == layout
    assert calls.read_text() == "\n"
    damaged = data_path(layout.trials[0].data[0])
    content = damaged.read_bytes()
    damaged.write_bytes(bytes(len(content)))
    assert lay_out(kernel) == layout
    assert damaged.read_bytes() == content


def test_further_inputs_stay_in_their_range(tmp_path):
    layout = lay_out(sum_kernel(tmp_path, size=60, init={"low": 2.5, "high": 7}))
    values = np.concatenate([np.fromfile(data_path(t.data[0]), "<f2") for t in layout.trials])
    assert 2.5 <= values.min() < values.max() <= 7


def test_a_reference_may_refuse_other_inputs_and_the_row_then_warns(tmp_path):
    answer = "a.astype(float).sum() / (len(set(a)) > 99 or 1 / 0)"
    kernel, checker = sum_kernel(tmp_path, answer, size=1000), Checker(tmp_path)
    outcome = checker.check(checker.compile(kernel), lay_out(kernel))
    assert outcome.status == "ok"
    assert outcome.warnings[0].startswith("Rounding could hide a missing term")


def test_a_large_kernel_has_small_files():
    (kernel,) = load_kernels(["vec_add"], {"N": (1_000_000,)})
    sizes = sorted(data_path(sha256).stat().st_size for sha256 in lay_out(kernel).data)
    assert sizes == [2 * PERIOD, *[4 * PERIOD] * 3]
