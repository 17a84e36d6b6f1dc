"""MLIR of many styles lowers, computes the right thing, and frees what it allocates."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from orchestrator.kinds.kernel.compile import compile_kernel
from orchestrator.schema.errors import BuildError, UnsupportedBuildError
from orchestrator.schema.variant import Variant
from orchestrator.toolchain.link.linking import build_program
from orchestrator.toolchain.llvm import open_llvm
from tests.toolchain.samples import HOST, PI, VARIANTS, kernel_from

SOURCES = Path(__file__).with_name("lowering")
ROLES = ("in", "in", "result")
A = (np.arange(256) % 7 / 4).reshape(16, 16)
B = (np.arange(256) % 5 - 2.0).reshape(16, 16)
EXPECTED = {
    "matmul": A @ B @ B,
    "into_input": A @ A + B,
    "padded": np.pad(A[1:15, 1:15], 1) + B,
    "math": np.tanh(A).T + np.exp(B),
    "contract": A @ B,
    "scheduled": A @ A + B,
}


@pytest.fixture(scope="module", params=["17.0.6", "21"])
def llvm(request):
    return open_llvm(request.param)


def check(llvm, name, variant=VARIANTS["opt0_llc0"], text=None, **fields):
    """Runs the kernel's IR with malloc and free renamed, so that the driver can count them."""
    kernel = kernel_from(SOURCES / f"{name}.mlir", text, roles=ROLES, **fields)
    compiled = compile_kernel(llvm, kernel, variant, HOST)
    assert compiled.build.convention == "memref"
    ir = compiled.ir.read_text()
    counted = ir.replace("@malloc(", "@counted_malloc(").replace("@free(", "@counted_free(")
    kernel = kernel_from("counted.ll", counted, roles=ROLES)
    code = compile_kernel(llvm, kernel, VARIANTS["opt0_llc0"], HOST).object
    program = build_program([SOURCES / "driver.c", code], HOST)
    blocks, *values = subprocess.run([program], capture_output=True, check=True).stdout.split()
    assert int(blocks) == 1, "only the last result is still allocated"
    got = np.array(values, dtype=float).reshape(3, 16, 16)
    np.testing.assert_allclose(got, [EXPECTED[name], A, B], rtol=1e-4, atol=1e-4)
    return compiled


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["matmul", "into_input", "padded", "math", "contract"])
def test_the_standard_lowering_is_right_and_leaks_nothing(llvm, name):
    check(llvm, name)


PLAIN = (SOURCES / "into_input.mlir").read_text()
ALIASED = "!t = tensor<16x16xf32>\n" + PLAIN.replace("tensor<16x16xf32>", "!t")
SPELLINGS = {
    "type alias": ALIASED,
    "alias of an alias": ALIASED.replace(
        "!t = tensor<16x16xf32>", "!e = f32 !u = tensor<16x16x!e> !t = !u"
    ),
    "attribute alias": "#u = [1]\n" + ALIASED.replace(": !t,", ": !t {a.b = #u, a.c},", 1),
    "own attributes": ALIASED.replace("-> !t {", '-> !t attributes {a.b = "}) loc({"} {', 1),
    "one line": " ".join(re.sub("//.*", "", ALIASED).split()),
    "comments": re.sub("//.*", "", ALIASED).replace(" ", " // func.func @kernel(%x) {\n"),
    "quoted name": ALIASED.replace("@kernel", '@"kernel"'),
    "names": ALIASED.replace("%a", "%loc").replace("%b", "%tensor-1.$"),
    "locations": ALIASED.rstrip() + ' loc(#at)\n#at = loc("net.py":70:1)',
}


@pytest.mark.sweep
@pytest.mark.parametrize("spelling", [*SPELLINGS, "generic form"])
def test_no_spelling_of_a_function_lets_it_overwrite_an_input(llvm, spelling):
    command = [llvm.tool("mlir-opt"), "--mlir-print-op-generic"]
    text = SPELLINGS.get(spelling) or subprocess.check_output(command, input=PLAIN, text=True)
    assert text != ALIASED or spelling == "type alias"
    expected = check(llvm, "into_input").build.object_sha256
    assert check(llvm, "into_input", text=text).build.object_sha256 == expected


def test_a_copy_whose_layout_is_an_alias_needs_no_runtime_library(llvm):
    text = """#odd = affine_map<(i) -> (2 * i + 1)>
    !spread = memref<4xf32, #odd>
    func.func @kernel(%a: !spread, %b: memref<4xf32>) {
      memref.copy %a, %b
        : !spread to memref<4xf32>
      return
    }"""
    compiled = compile_kernel(llvm, kernel_from("m.mlir", text), VARIANTS["opt0_llc0"], PI)
    assert "store float" in compiled.ir.read_text()


def test_the_data_of_a_resource_reaches_the_code():
    text = """memref.global "private" constant @w : memref<1xi32> = dense_resource<blob>
    func.func @kernel(%a: memref<1xi32>) {
      %w = memref.get_global @w : memref<1xi32>
      memref.copy %w, %a : memref<1xi32> to memref<1xi32>
      return
    }
    {-# dialect_resources: {builtin: {blob: "0x0400000039300000"}} #-}"""
    kernel = kernel_from("m.mlir", text, ["out"])
    assert (
        "12345" in compile_kernel(open_llvm("21"), kernel, VARIANTS["opt0_llc0"], PI).ir.read_text()
    )


def test_every_spelling_of_a_pass_tiles_a_tensor_kernel_alike(llvm):
    plain = ("convert-linalg-to-affine-loops",)
    spellings = [
        "affine-loop-tile{tile-size=4}",
        "--affine-loop-tile=tile-size=4",
        "func.func(affine-loop-tile{tile-size=4})",
    ]
    variants = [Variant(name="tiled", mlir_passes=(spelling,)) for spelling in spellings]
    tiled = {check(llvm, "into_input", v, mlir_passes=plain).build.object_sha256 for v in variants}
    untiled = check(llvm, "into_input", Variant(name="plain"), mlir_passes=plain)
    assert len(tiled) == 1
    assert untiled.build.object_sha256 not in tiled


def test_a_transform_script_runs_where_the_version_has_the_pass(llvm):
    if llvm.major == 17:
        with pytest.raises(UnsupportedBuildError, match="--llvm 21"):
            check(llvm, "scheduled", mlir_passes=("transform-interpreter",))
    else:
        assert check(llvm, "scheduled", mlir_passes=("transform-interpreter",)).build.vectorized
        assert "did not run" in check(llvm, "scheduled").build.notes[0]


def test_an_error_names_the_users_file_and_line(llvm):
    text = (SOURCES / "matmul.mlir").read_text().replace("ins(%ab, %b", "ins(%typo, %b")
    with pytest.raises(BuildError, match=r"mlir-opt failed: my kernels/m\.mlir:8:.*undeclared"):
        compile_kernel(llvm, kernel_from("my kernels/m.mlir", text), VARIANTS["opt0_llc0"], PI)


def test_a_call_into_the_runtime_library_is_refused(llvm):
    text = """func.func private @printF32(f32)
    func.func @kernel(%a: memref<f32>) {
      %x = memref.load %a[] : memref<f32>
      call @printF32(%x) : (f32) -> ()
      return
    }"""
    with pytest.raises(BuildError, match="printF32 of MLIR's run-time library"):
        compile_kernel(llvm, kernel_from("m.mlir", text, ["in"]), VARIANTS["opt0_llc0"], PI)


@pytest.mark.parametrize("location", ["", 'loc("net.py":70:1)'])
def test_an_operation_that_is_not_lowered_is_named_with_its_line(llvm, location):
    text = """func.func @kernel(%a: memref<4xf32>) {
      %i = arith.constant 0 : index
      %x = vector.load %a[%i] : memref<4xf32>, vector<4xf32>
      %zero = arith.constant dense<0.0> : vector<f32>
      %y:2 = vector.scan <add>, %x, %zero {inclusive = true, reduction_dim = 0}
          : vector<4xf32>, vector<f32> LOCATION
      vector.store %y#0, %a[%i] : memref<4xf32>, vector<4xf32>
      return
    }""".replace("LOCATION", location)
    with pytest.raises(BuildError, match=r"m\.mlir:5: .* leaves vector\.scan"):
        compile_kernel(llvm, kernel_from("m.mlir", text, ["in"]), VARIANTS["opt0_llc0"], PI)
