import subprocess

import pytest

from orchestrator.kinds.kernel.load import load_kernels
from orchestrator.schema.errors import InputError
from orchestrator.schema.kernel import Buffer, Scalar
from orchestrator.toolchain.compile.lowering import normaliser
from orchestrator.toolchain.llvm import open_llvm

GIVES_F32 = "-> f32 { %x = arith.constant 0.0 : f32 return %x : f32 }"
GENERIC = """
    #each = affine_map<(i) -> (i)>
    #trait = {
      indexing_maps = [#each, #each], iterator_types = ["parallel"]
    }
    !v = memref<8xf32>
    func.func @f(%a: !v, %ab: !v) {
      linalg.generic #trait ins(%a : !v) outs(%ab : !v) {
      ^bb0(%x: f32, %y: f32):
        %sum = arith.addf %x, OPERAND : f32
        linalg.yield %sum : f32
      }
      return
    }
"""


@pytest.fixture
def load(write, normalise):
    return lambda text: load_kernels([str(write("my kernel.mlir", text))], normalise=normalise)[0]


def roles(kernel):
    return [buffer.role for buffer in kernel.signature.buffers]


def test_the_signature_is_read_from_the_one_public_function(load):
    kernel = load("""
        // func.func @commented(%a: f32) {
        module {
          func.func private @helper() { return }
          func.func @scale(%0: tensor<2x3xf16> {a.b = "c, (d"}, // the input
                           %by: f32) -> (tensor<6xi8>, f64) attributes {llvm.emit_c_interface} {
            %t = tensor.empty() : tensor<6xi8>
            %x = arith.constant 0.0 : f64
            return %t, %x : tensor<6xi8>, f64
          }
        }
    """)
    assert (kernel.name, kernel.signature.function, kernel.dtype) == ("my kernel", "scale", "f16")
    assert kernel.signature.args == (
        Buffer(name="arg0", dtype="f16", shape=(2, 3)),
        Scalar(name="by", dtype="f32", value=1.5),
        Buffer(name="result", dtype="i8", shape=(6,), role="result"),
    )
    assert (kernel.signature.returns, kernel.work) == ("f64", None)


@pytest.mark.parametrize(("operand", "role"), [("%x", "out"), ("%y", "inout")])
def test_a_memref_is_out_only_if_its_old_values_are_not_used(load, operand, role):
    kernel = load(GENERIC.replace("OPERAND", operand))
    assert (roles(kernel), kernel.work) == (["in", role], 8)


def test_a_memref_that_may_be_written_in_part_is_inout(load):
    kernel = load("""
        func.func @f(%a: memref<8xf32>, %b: memref<8xf32>) {
          affine.for %i = 0 to 4 {
            %x = affine.load %a[%i] : memref<8xf32>
            affine.store %x, %b[%i] : memref<8xf32>
          }
          return
        }
    """)
    assert (roles(kernel), kernel.work) == (["in", "inout"], None)


@pytest.mark.parametrize(
    ("op", "a", "b", "c", "work"),
    [
        ("matmul", "2x3x", "3x5x", "2x5x", 30),
        ("batch_matmul", "7x2x3x", "7x3x5x", "7x2x5x", 210),
        ("matvec", "2x3x", "3x", "2x", 6),
        ("dot", "9x", "9x", "", 9),
        ("add", "2x3x", "2x3x", "2x3x", 6),
        ("conv_2d_nhwc_hwcf", "1x6x6x2x", "3x3x2x5x", "1x4x4x5x", 80 * 18),
        ("conv_2d_nchw_fchw", "1x2x6x6x", "5x2x3x3x", "1x5x4x4x", 80 * 18),
        ("depthwise_conv_2d_nhwc_hwc", "1x6x6x2x", "3x3x2x", "1x4x4x2x", 32 * 9),
        ("pooling_nhwc_max", "1x6x6x2x", "3x3x", "1x4x4x2x", 32 * 9),
    ],
)
def test_work_is_counted_for_named_ops(load, op, a, b, c, work):
    a, b, c = (f"memref<{shape}f32>" for shape in (a, b, c))
    kernel = load(f"""
        func.func @f(%a: {a}, %b: {b}, %c: {c}) {{
          %zero = arith.constant 0.0 : f32
          linalg.fill ins(%zero : f32) outs(%c : {c})
          linalg.{op} ins(%a, %b : {a}, {b}) outs(%c : {c})
          return
        }}
    """)
    assert (roles(kernel), kernel.work) == (["in", "in", "out"], work)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (f"@f(%a: tensor<?xf32>) {GIVES_F32}", "no static shape"),
        (f"@f(%a: tensor<*xf32>) {GIVES_F32}", "no static shape"),
        (f"@f(%a: tensor<${{N}}xf32>) {GIVES_F32}", "takes its value from a kernel.yaml"),
        (f"@f(%a: memref<4xf32, strided<[2]>>) {GIVES_F32}", "no layout"),
        (f"@f(%a: tensor<4xi4>) {GIVES_F32}", "cannot be passed"),
        (f"@f(%a: tensor<0xf32>) {GIVES_F32}", "cannot be passed"),
        (f"@f(%n: index) {GIVES_F32}", "%n may be a size"),
        ("@f(%a: tensor<4xf32>) { return }", "nothing could be checked"),
        ('@f(%a: tensor<4xf32>) { return } loc("net.py":70:1)', "nothing could be checked"),
        (f"@f(%a: tensor<65536x65536xf32>) {GIVES_F32}", "limit of 4 GiB"),
        ("@f(%x: f32) -> (f32, f32) { return %x, %x : f32, f32 }", "one scalar"),
        ("@f() { return } func.func @g() { return }", "several functions: f, g"),
        ("@f() {", "mlir-opt failed: expected"),
        ("@f() { linalg.add outs(%a }", "mlir-opt failed: expected"),
        ('@f() -> f32 { return loc("net.py":70:1) }', "mlir-opt failed: .*has 0 operands"),
    ],
)
def test_what_cannot_be_inferred_is_refused_with_its_line(load, function, message):
    with pytest.raises(InputError, match=rf"my kernel\.mlir:2: .*{message}"):
        load(f"// first line\nfunc.func {function}")


def test_layout_comments_locations_and_the_generic_form_change_nothing(load, write):
    plain = GENERIC.replace("OPERAND", "%x")
    expected = load(plain)
    command = [
        open_llvm(None).tool("mlir-opt"),
        "--mlir-print-op-generic",
        "--mlir-print-debuginfo",
    ]
    generic = subprocess.check_output([*command, write("other.mlir", plain)], text=True)
    for text in (
        " ".join(plain.split()),
        plain.replace(" ", " // outs(%a) scf.for é {\n"),
        plain.replace("%a: !v", '%a: !v {a.b = "é loc("} loc(callsite("é)" at "net.py":9:1))'),
        generic.replace("%arg0", "%a").replace("%arg1", "%ab"),
    ):
        kernel = load(text)
        assert (kernel.signature, kernel.work) == (expected.signature, 8)


def test_a_file_need_suit_only_one_of_the_chosen_llvms(write):
    text = """
        func.func @f(%a: memref<4xf32>, %b: memref<4xf32>) {
          linalg.square ins(%a : memref<4xf32>) outs(%b : memref<4xf32>)
          return
        }
    """
    names = [str(write("new.mlir", text))]
    with pytest.raises(InputError, match=r"new\.mlir:2: .*linalg\.square"):
        load_kernels(names, normalise=normaliser(["17.0.6"]))
    assert roles(load_kernels(names, normalise=normaliser(["17.0.6", "21"]))[0]) == ["in", "out"]
