"""Seeded, so that a failure here fails everywhere."""

import re
from fractions import Fraction
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from orchestrator.kinds.kernel.load import load_kernels
from orchestrator.schema.errors import InputError
from orchestrator.toolchain.compile.lowering import normaliser
from orchestrator.workspace.inventory.load import load_inventory
from orchestrator.workspace.params.expressions import evaluate
from orchestrator.workspace.yaml.node import Node

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=120,
    suppress_health_check=list(HealthCheck),
)

SAMPLES = {
    "lab.yaml": """\
kernels: [vec_add]
defaults: &d {user: bench, port: 22}
devices:
  pi: {<<: *d, host: "${PI5_HOST:-[::1]:22}", pin: 2, launcher: a 'b c', identity_file: ~/k}
  here:
    transport: local
variants: {v: {opt: [-O2], cpu: x}}
""",
    "kernel.yaml": """\
source: k.c
function: k
params: {N: 8, A: 0.5}
dtypes: {f32: {ACC: f32}, i8: {ACC: i32}}
args:
  - {name: x, dtype: T, shape: [N, N // 2], init: {low: 0, high: 4}}
  - {name: y, dtype: ACC, shape: [N], role: out, alias: x, offset: 4}
  - {name: a, dtype: f32, value: A ** 2}
tolerance: {rel: 1e-3}
flags: {opt: "-n=${N}"}
""",
    "k.mlir": """\
!v = memref<4x4xf32>
func.func @k(%a: !v, %c: memref<4x4xf32>, %s: f32) -> (tensor<4xf32>, f32) {
  linalg.matmul ins(%a, %a : !v, !v) outs(%c : !v)
  linalg.fill {m = affine_map<(i) -> (i)>} ins(%s : f32) outs(%c : !v)
  %t = tensor.empty() : tensor<4xf32> loc("a.py":1:2)
  return %t, %s : tensor<4xf32>, f32
}
""",
}
SCRAPS = st.sampled_from(
    [*"[]{}()<>:,-*&!|#'\"\\~%@?=/\t\n\0 ", "", "${", "${N}", "null", "1e999", "-1", "0", "9" * 400]
) | st.text(max_size=3)
NAMES = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=8)
NAMES |= st.sampled_from(["no", "01", "~", "null", "1e3", "<<", "=", "$(x)", "../a", "-a"])


@pytest.mark.sweep
@pytest.mark.parametrize("name", SAMPLES)
@seeded
@given(edits=st.lists(st.tuples(st.integers(0, 999), SCRAPS), max_size=3))
def test_a_damaged_file_loads_or_is_refused_with_its_line(write, name, edits):
    tokens = re.findall(r"\w+|\W", SAMPLES[name])
    for position, scrap in edits:
        tokens[position % len(tokens)] = scrap
    write("k.c", "")
    path = write(name, "".join(tokens).encode())
    try:
        loaded = (
            load_inventory(path).devices
            if name == "lab.yaml"
            else load_kernels([name], normalise=normaliser([]))
        )
    except InputError as error:
        assert edits
        assert re.match(rf"{re.escape(str(path))}:\d+: ", str(error))
    else:
        assert loaded


@seeded
@given(
    names=st.lists(NAMES, min_size=1, max_size=4, unique=True),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    flow=st.booleans(),
)
def test_device_names_come_back_as_they_were_written(write, names, encoding, flow):
    devices = {name: {"transport": "local"} for name in names}
    text = yaml.safe_dump(
        {"devices": devices}, allow_unicode=True, default_flow_style=flow, sort_keys=False
    )
    inventory = load_inventory(write("lab.yaml", text.encode(encoding)))
    assert [device.name for device in inventory.devices] == names


def _joined(left, sign, right):
    a, b = left[1], right[1]
    if b == 0 and sign in ("/", "//", "%"):
        return left
    results = {"+": a + b, "-": a - b, "*": a * b}
    results |= {"/": a / b, "//": Fraction(a // b), "%": a % b} if b else {}
    return f"({left[0]} {sign} {right[0]})", results[sign]


AT = Node("", Path("kernel.yaml"), 1)
EXPRESSIONS = st.recursive(
    st.integers(-99, 99).map(lambda n: (str(n), Fraction(n))) | st.just(("N", Fraction(7))),
    lambda inner: st.builds(
        _joined, inner, st.sampled_from(["+", "-", "*", "/", "//", "%"]), inner
    ),
    max_leaves=8,
)


@seeded
@given(EXPRESSIONS)
def test_arithmetic_is_exact(expression):
    text, exact = expression
    value = evaluate(text, {"N": 7}, AT)
    assert (value, isinstance(value, int)) == (float(exact), exact.denominator == 1)


@seeded
@given(st.lists(st.sampled_from([*"N9.+-*/%() ej_", "**", "99", " if ", "True", "0.5"])))
def test_any_expression_gives_a_bounded_number_or_a_refusal(pieces):
    try:
        value = evaluate("".join(pieces), {"N": 7}, AT)
    except InputError as error:
        assert str(error).endswith((".", "?"))
    else:
        assert abs(value) <= 2**64 if type(value) is int else abs(value) < float("inf")
