"""A result need not be the kernel's own dense allocation."""

from tests.support.kernels import write_kernel

VIEWS = """
memref.global "private" constant @table : memref<2xf32> = dense<[3.0, 5.0]>
!odd = memref<2x2xf32, strided<[8, 2], offset: 5>>
!turned = memref<4x4xf32, strided<[1, 4]>>
func.func @views(%a: memref<4x4xf32>) -> (memref<4x4xf32>, !odd, !turned, memref<2xf32>) {
  %odd = memref.subview %a[1, 1] [2, 2] [2, 2] : memref<4x4xf32> to !odd
  %turned = memref.transpose %a (i, j) -> (j, i) : memref<4x4xf32> to !turned
  %table = memref.get_global @table : memref<2xf32>
  return %a, %odd, %turned, %table : memref<4x4xf32>, !odd, !turned, memref<2xf32>
}
"""


def results(**shapes):
    return [{"name": n, "dtype": "f32", "shape": s, "role": "result"} for n, s in shapes.items()]


def test_arguments_views_and_globals_are_checked_and_not_freed(orch, tmp_path):
    args = [
        {"name": "a", "dtype": "f32", "shape": [4, 4]},
        *results(same=[4, 4], odd=[2, 2], turned=[4, 4], table=[2]),
    ]
    right = "def reference(a):\n return dict(same=a, odd=a[1::2, 1::2], turned=a.T, table=[3, 5])"
    for name, reference in (("right", right), ("wrong", right.replace("a.T", "a"))):
        keys = {"source": "k.mlir", "function": "views", "args": args}
        write_kernel(tmp_path, name, text=VIEWS, reference=reference, **keys)
    options = ("--variant", "opt0_llc0", "--format", "json")
    rows = orch("run", "-k", "right", "-k", "wrong", *options, status=1).rows
    assert [row["status"] for row in rows] == ["ok", "wrong_answer"]
    assert "turned[0, 1]" in rows[1]["message"]
