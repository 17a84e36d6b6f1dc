from pathlib import Path

import pytest

from orchestrator.reproduce.claims import Builder, check_code
from orchestrator.reproduce.load import bundled_kernel, load_tables
from orchestrator.schema.kernel import Flags
from orchestrator.toolchain.llvm import open_llvm


@pytest.fixture(scope="module")
def table():
    return load_tables(["opt-llc"], Path("no-results"))[0]


@pytest.mark.parametrize(
    ("check", "flag"),
    [
        ("neon-from-opt", "-vectorize-loops=false"),
        ("eight-an-iteration", "-force-vector-interleave=4"),
        ("overlap-check", "-vectorize-loops=false"),
    ],
)
def test_other_flags_make_a_claim_fail(table, check, flag):
    kernel = table.kernel.model_copy(update={"flags": Flags(opt=(flag,))})
    evidence = check_code(check, Builder(open_llvm(None), table.columns[1], kernel))
    assert evidence.verdict == "fails"
    assert "against the claim" in evidence.text


@pytest.mark.parametrize("swapped", ["prefix_sum", "vec_add_overlap", "vec_add_nosimd"])
def test_a_control_that_vectorises_freely_refutes_its_condition(table, swapped):
    def control(name):
        return bundled_kernel("vec_add_noalias" if name == swapped else name)

    builder = Builder(open_llvm(None), table.columns[1], table.kernel, control)
    evidence = check_code("three-conditions", builder)
    assert evidence.verdict == "fails"
    assert f"{swapped} is vectorised with no check [against" in evidence.text
