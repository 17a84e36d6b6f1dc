"""MLIR in the forms that front ends write. The files are synthetic, and written after theirs."""

import numpy as np
import pytest

from orchestrator.harness.layout import lay_out
from orchestrator.harness.link import link_kernel
from orchestrator.kinds.kernel.compile import compile_kernel
from orchestrator.kinds.kernel.load import load_kernels
from orchestrator.mlir.weights import LARGE_FILE_BYTES
from orchestrator.runner.plan import make_plan
from orchestrator.schema.errors import BuildError, InputError
from orchestrator.schema.kernel import Init
from orchestrator.schema.request import Request
from orchestrator.toolchain.compile.lowering import normaliser
from orchestrator.toolchain.llvm import open_llvm
from orchestrator.toolchain.runtime.libraries import Supplied
from tests.support.counted import write_lab
from tests.support.kernels import write_kernel
from tests.toolchain.samples import MAC, PI, VARIANTS

ONE_VARIANT = ("--variant=opt3_llc3", "--budget=0.01", "--format=json")
ROWS = LARGE_FILE_BYTES // 32
TABLE = np.arange(4 * ROWS, dtype="<f4")
BIAS = np.array([1, 2, 3, 4], "<f4")
EMBEDDING = f"""
#rows = affine_map<(d0, d1) -> (d0)>
#columns = affine_map<(d0, d1) -> (d1)>
#each = affine_map<(d0, d1) -> (d0, d1)>
module {{
  func.func @main(%arg0: tensor<3xi64>, %arg1: tensor<4xi1>) -> (tensor<3x4xf32>, tensor<3x4xi1>) {{
    %table = arith.constant dense_resource<torch.table> : tensor<{ROWS}x4xf32>
    %bias = arith.constant dense_resource<torch.bias> : tensor<4xf32>
    %c0 = arith.constant 0 : i64
    %0 = tensor.empty() : tensor<3x4xf32>
    %1 = tensor.empty() : tensor<3x4xi1>
    %2:2 = linalg.generic {{indexing_maps = [#rows, #columns, #columns, #each, #each],
                            iterator_types = ["parallel", "parallel"]}}
        ins(%arg0, %arg1, %bias : tensor<3xi64>, tensor<4xi1>, tensor<4xf32>)
        outs(%0, %1 : tensor<3x4xf32>, tensor<3x4xi1>) {{
    ^bb0(%token: i64, %mask: i1, %b: f32, %out: f32, %out_0: i1):
      %valid = arith.cmpi sge, %token, %c0 : i64
      cf.assert %valid, "index must be larger or equal to 0"
      %row = arith.index_cast %token : i64 to index
      %column = linalg.index 1 : index
      %w = tensor.extract %table[%row, %column] : tensor<{ROWS}x4xf32>
      %y = arith.select %mask, %w, %b : f32
      %hidden = arith.xori %mask, %valid : i1
      linalg.yield %y, %hidden : f32, i1
    }} -> (tensor<3x4xf32>, tensor<3x4xi1>)
    return %2#0, %2#1 : tensor<3x4xf32>, tensor<3x4xi1>
  }}
}}

{{-#
  dialect_resources: {{
    builtin: {{
      torch.table: "0x04000000{TABLE.tobytes().hex()}",
      torch.bias: "0x04000000{BIAS.tobytes().hex()}"
    }}
  }}
#-}}
"""
EXPANDED = """
func.func @forward(%arg0: tensor<8xf32>) -> tensor<2x4xf32> {
  %0 = tensor.expand_shape %arg0 [[0, 1]] output_shape [2, 4] : tensor<8xf32> into tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}
"""
TOSA = """
func.func @main(%arg0: tensor<8xf32>) -> tensor<2x4xf32> {
  %0 = tosa.const_shape {values = dense<[2, 4]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %1 = tosa.add %arg0, %arg0 : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  %2 = tosa.sigmoid %1 : (tensor<8xf32>) -> tensor<8xf32>
  %3 = tosa.maximum %2, %arg0 {nan_mode = IGNORE} : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  %4 = tosa.reshape %3, %0 : (tensor<8xf32>, !tosa.shape<2>) -> tensor<2x4xf32>
  return %4 : tensor<2x4xf32>
}
"""
OLD_TOSA = """
func.func @main(%a: tensor<8xf32>) -> tensor<2x4xf32> {
  %0 = "tosa.reshape"(%a) {new_shape = array<i64: 2, 4>} : (tensor<8xf32>) -> tensor<2x4xf32>
  %1 = "tosa.abs"(%0) : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return %1 : tensor<2x4xf32>
}
"""
SEEDED = """
ml_program.global private mutable @global_seed(dense<7> : tensor<i64>) : tensor<i64>
func.func @main(%arg0: tensor<i64>) -> tensor<i64> {
  %seed = ml_program.global_load @global_seed : tensor<i64>
  %0 = tensor.extract %seed[] : tensor<i64>
  %c2 = arith.constant 2 : i64
  %1 = math.ipowi %0, %c2 : i64
  %next = tensor.insert %1 into %seed[] : tensor<i64>
  ml_program.global_store @global_seed = %next : tensor<i64>
  %2 = tensor.insert %1 into %arg0[] : tensor<i64>
  return %2 : tensor<i64>
}
"""
TM_TENSOR = """
!f = tensor<2x4xf32>
func.func @main(%x: !f, %i: tensor<1x1xi64>, %u: tensor<1x1x4xf32>) -> !f {
  %e = tensor.empty() : tensor<2xf32>
  %0 = tm_tensor.sort dimension(1) outs(%x : tensor<2x4xf32>) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.cmpf ole, %a, %b : f32
    tm_tensor.yield %c : i1
  } -> tensor<2x4xf32>
  %1:2 = tm_tensor.scan dimension(1) inclusive(true) ins(%0 : tensor<2x4xf32>) \
outs(%x, %e : tensor<2x4xf32>, tensor<2xf32>) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tm_tensor.yield %c : f32
  } -> tensor<2x4xf32>, tensor<2xf32>
  %2 = tm_tensor.scatter {dimension_map = array<i64: 0>} unique_indices(true) \
ins(%u, %i : tensor<1x1x4xf32>, tensor<1x1xi64>) outs(%1#0 : tensor<2x4xf32>) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.subf %a, %b : f32
    tm_tensor.yield %c : f32
  } -> tensor<2x4xf32>
  return %2 : !f
}
"""
HALVES = """
func.func @main(%a: tensor<8xbf16>) -> tensor<8xbf16> {
  %0 = arith.addf %a, %a : tensor<8xbf16>
  return %0 : tensor<8xbf16>
}
"""


def arg(name, dtype, shape, **keys):
    return {"name": name, "dtype": dtype, "shape": shape, **keys}


LOOKED_UP = [
    arg("tokens", "i64", [3]),
    arg("mask", "u8", [4]),
    arg("y", "f32", [3, 4], role="result"),
    arg("hidden", "u8", [3, 4], role="result"),
]
RESHAPED = [arg("x", "f32", [8]), arg("y", "f32", [2, 4], role="result")]
# Each one's text, arguments, reference, and the LLVM that it gets.
CHECKED = {
    "embedding": (
        EMBEDDING,
        LOOKED_UP,
        "(tokens, mask):\n y = np.where(mask, 4 * tokens[:, None] + np.arange(4), [1, 2, 3, 4])\n"
        " return dict(y=y, hidden=np.tile(1 - mask, (3, 1)))",
        "17",
    ),
    "tosa": (
        TOSA,
        RESHAPED,
        "(x):\n return dict(y=np.maximum(1 / (1 + np.exp(-2 * x)), x).reshape(2, 4))",
        "21",
    ),
    "old_tosa": (OLD_TOSA, RESHAPED, "(x):\n return dict(y=abs(x).reshape(2, 4))", "17"),
    "seeded": (
        SEEDED,
        [arg("x", "i64", []), arg("y", "i64", [], role="result")],
        "(x):\n return dict(y=49)",
        "21",
    ),
    "tm_tensor": (
        TM_TENSOR,
        [
            arg("x", "f32", [2, 4]),
            arg("i", "i64", [1, 1]),
            arg("u", "f32", [1, 1, 4]),
            arg("y", "f32", [2, 4], role="result"),
        ],
        "(x, i, u):\n y = np.sort(x).cumsum(1)\n y[i[0, 0]] = u[0, 0] - y[i[0, 0]]\n"
        " return dict(y=y)",
        "17",
    ),
}


@pytest.fixture
def load(tmp_path):
    def load_text(text, specs=(), listen=lambda event: None):
        (tmp_path / "net.mlir").write_text(text)
        return load_kernels([str(tmp_path / "net.mlir")], normalise=normaliser(specs, listen))[0]

    return load_text


@pytest.mark.slow
def test_each_form_gives_numpys_answer_here_and_under_qemu(orch, tmp_path, qemu):
    for name, (text, args, reference, _) in CHECKED.items():
        keys = {"source": "k.mlir", "function": "main", "args": args, "params": {}, "work": 1}
        reference = f"import numpy as np\ndef reference{reference}"
        write_kernel(tmp_path, name, text=text, reference=reference, **keys)
    (tmp_path / "lab.yaml").write_text(
        "devices: {here: {transport: local}, arm: {transport: qemu}}"
    )
    rows = orch("run", *(f"-k{name}" for name in CHECKED), "--hosts=lab.yaml", *ONE_VARIANT).rows
    assert [row["status"] for row in rows] == ["ok"] * 2 * len(CHECKED)
    assert {row["kernel"]: row["llvm"][:2] for row in rows} == {
        name: each[-1] for name, each in CHECKED.items()
    }


@pytest.mark.slow
def test_a_bare_file_runs_with_no_option_and_a_tripped_assertion_is_quoted(orch, tmp_path, qemu):
    (tmp_path / "fine.mlir").write_text(EXPANDED)
    (tmp_path / "trips.mlir").write_text(EMBEDDING.replace("cmpi sge", "cmpi slt"))
    names = ("-kfine.mlir", "-ktrips.mlir", f"--hosts={write_lab(tmp_path)}")
    done = orch("run", *names, *ONE_VARIANT, status=1)
    assert [row["status"] for row in done.rows] == ["ok", "crashed"]
    assert "fine.mlir goes to LLVM 21" in done.stderr
    assert "at line 18: index must be larger or equal to 0. If random" in done.rows[1]["message"]


def test_random_inputs_are_booleans_and_indices_where_the_function_takes_those(load):
    tokens, mask, _, hidden = load(EMBEDDING).signature.args
    assert (tokens.init, mask.init) == (Init(low=0, high=ROWS - 1), Init(low=0, high=1))
    assert (mask.dtype, hidden.dtype) == ("u8", "u8")


@pytest.mark.sweep
@pytest.mark.parametrize("target", [PI, MAC])
def test_large_weights_reach_the_executable_and_no_compiler(load, target):
    kernel = load(EMBEDDING)
    assert len(kernel.model_dump_json()) < 10_000
    compiled = compile_kernel(open_llvm(None), kernel, VARIANTS["opt0_llc0"], target)
    assert compiled.ir.stat().st_size + compiled.assembly.stat().st_size < 200_000
    executable = link_kernel(compiled.object, compiled.build, lay_out(kernel), target, Supplied())
    assert TABLE.tobytes() in executable.read_bytes()


def test_a_resource_may_be_laid_out_in_any_way(load):
    kernel = load(
        EMBEDDING.replace("dense_resource<torch.bias>", "dense_resource\n < torch.bias >")
    )
    assert f'dense<"0x{BIAS.tobytes().hex()}">\n : tensor' in kernel.source.text
    assert kernel.flags.llvm is None


def test_a_networks_unoptimised_build_gets_time_for_its_work(tmp_path):
    kernel = write_kernel(tmp_path, "large", work=1_800_000_000)
    assert make_plan(Request(kernels=(str(kernel),))).timeout_s == 600
    assert make_plan(Request(kernels=(str(kernel),), timeout_s=5.0)).timeout_s == 5


def test_no_pass_folds_a_weight_that_was_set_apart(load):
    """LLVM 17 would hang at the element of a resource that a constant index picks."""
    first = "%c = arith.constant 1 : index %w = tensor.extract %table[%c, %c]"
    first += f" : tensor<{ROWS}x4xf32>"
    text = EMBEDDING.replace("%c0 = arith.constant 0", f"{first} %c0 = arith.constant 0")
    text = text.replace("%w = tensor.extract %table[%row", "%v = tensor.extract %table[%row")
    assert load(text).flags.llvm is None


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("text", "cause"), [(EXPANDED, "line 3: expected ':'"), (SEEDED, ""), (HALVES, "on bf16")]
)
def test_what_the_default_llvm_cannot_take_goes_to_one_that_can(load, text, cause):
    events = []
    assert load(text, listen=events.append).flags.llvm == "21"
    (said,) = (event.text for event in events if hasattr(event, "text"))
    assert "goes to LLVM 21, since 17.0.6 cannot take it" in said and cause in said


def test_an_llvm_that_was_named_is_kept_and_its_error_names_one_that_can(load):
    with pytest.raises(InputError, match=r"(?s)net\.mlir:3: .*use --llvm 21"):
        load(EXPANDED, ["17.0.6"])
    kernel = load(SEEDED, ["17.0.6"])
    assert kernel.flags.llvm is None
    with pytest.raises(BuildError, match="use --llvm 21"):
        compile_kernel(open_llvm(None), kernel, VARIANTS["opt0_llc0"], PI)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EXPANDED.replace("return %0", "return %9"), r":4: .*undeclared"),
        (EXPANDED.replace("tensor.expand_shape", "torch.aten.view"), "linalg-on-tensors"),
        (EMBEDDING.replace("<torch.bias>", "<__elided__>"), r":8: .*no data for .*__elided__"),
        (EMBEDDING.replace(f"> : tensor<{ROWS}x4", "> : tensor<9999x4"), r":7: .*type takes"),
    ],
    ids=["mistake", "dialect", "elided", "short"],
)
def test_what_no_llvm_takes_is_refused_at_its_real_fault(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)
