"""`work` follows from the iteration space, however the loops are written."""

import pytest

from orchestrator.kinds.kernel.load import load_kernels
from tests.support.kernels import VECTORS, write_kernel

HEAD = """
!m = memref<10x10xf32>
!tile = memref<?x10xf32, strided<[10, 1], offset: ?>>
func.func private @elsewhere(!m)
func.func private @step(%a: !m, %i: index, %j: index) {
  %x = memref.load %a[%i, %j] : !m
  %square = arith.mulf %x, %x : f32
  %sum = arith.addf %square, %x : f32
  memref.store %sum, %a[%i, %j] : !m
  return
}
func.func @kernel(%a: !m, %b: !m) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c10 = arith.constant 10 : index
"""
STEP = "func.call @step(%a, %i, %j) : (!m, index, index) -> ()"
SQUARE = "linalg.matmul ins(%b, %b : !m, !m) outs(%a : !m)"
DATA = "%x = memref.load %b[%c0, %c0] : !m %yes = arith.cmpf ogt, %x, %x : f32"
BODIES = {
    "nest": (f"affine.for %i = 0 to 10 {{ affine.for %j = 1 to 10 step 2 {{ {STEP} }} }}", 50),
    "triangle": (
        f"affine.for %i = 0 to 10 {{ affine.for %j = 0 to affine_map<(i) -> (i ceildiv 2)>(%i) {{"
        f"{STEP} }} }}",
        25,
    ),
    "parallel": (
        f"scf.parallel (%i, %j) = (%c0, %c4) to (%c10, %c10) step (%c4, %c4) {{ {STEP} }}",
        6,
    ),
    "affine parallel": (
        f"affine.parallel (%i, %j) = (0, 1) to (4, 8) step (1, 2) {{ {STEP} }}",
        16,
    ),
    "forall": (f"scf.forall (%i, %j) in (3, %c4) {{ {STEP} }}", 12),
    "repeated": (f"scf.for %i = %c0 to %c10 step %c4 {{ {SQUARE} }}", 3000),
    "uneven tiles": (
        """scf.for %i = %c0 to %c10 step %c4 {
          %n = affine.min affine_map<(i) -> (10 - i, 4)>(%i)
          %x = memref.subview %b[%i, 0] [%n, 10] [1, 1] : !m to !tile
          %y = memref.subview %a[%i, 0] [%n, 10] [1, 1] : !m to !tile
          linalg.matmul ins(%x, %b : !tile, !m) outs(%y : !tile)
        }""",
        1000,
    ),
    "vectors": (
        """%x = vector.load %b[%c0, %c0] : !m, vector<8xf32>
        %y = vector.fma %x, %x, %x : vector<8xf32>
        %sum = vector.reduction <add>, %y : vector<8xf32> into f32
        memref.store %sum, %a[%c0, %c0] : !m""",
        16,
    ),
    "a branch on data": (f"{DATA} scf.if %yes {{ {SQUARE} }}", None),
    "a bound from data": (
        f"{DATA} %n = arith.select %yes, %c4, %c10 : index "
        f"scf.for %i = %c0 to %n step %c4 {{ {SQUARE} }}",
        None,
    ),
    "unseen code": (f"{SQUARE} func.call @elsewhere(%a) : (!m) -> ()", None),
    "recursion": (f"{SQUARE} func.call @kernel(%a, %b) : (!m, !m) -> ()", None),
}


@pytest.mark.parametrize("name", BODIES)
def test_work_of_loops(write, normalise, name):
    body, work = BODIES[name]
    path = write("k.mlir", f"{HEAD}{body}\nreturn\n}}")
    assert load_kernels([str(path)], normalise=normalise)[0].work == work


@pytest.mark.parametrize(("stated", "works"), [(None, [3 * 8, 3 * 50]), ("N", [8, 50])])
def test_a_manifest_gives_the_sizes_and_may_overrule_the_count(tmp_path, normalise, stated, works):
    text = """!v = memref<?xf32>
    func.func @k(%times: index, %a: !v, %c: !v) {
      affine.for %i = 0 to %times { linalg.add ins(%a, %a : !v, !v) outs(%c : !v) }
      return
    }"""
    args = [{"name": "times", "dtype": "i64", "value": 3}, *VECTORS]
    folder = write_kernel(tmp_path, "k", text=text, source="k.mlir", args=args, work=stated)
    kernels = load_kernels([str(folder)], {"N": [8, 50]}, normalise=normalise)
    assert [kernel.work for kernel in kernels] == works
