"""`vectorized` means arithmetic on several lanes, in code that a real compiler made."""

import pytest

from orchestrator.kinds.kernel.compile import compile_kernel
from orchestrator.toolchain.llvm import open_llvm
from tests.toolchain.samples import TARGETS, VARIANTS, kernel_from

SCALAR = """
void kernel(float *a, float *b) {
  __builtin_memset(b, 0, 64);
  __builtin_memcpy(b + 16, a, 64);
  b[40] = __builtin_copysignf(-__builtin_fabsf(a[0] * a[7]), a[3]);
  ((_Float16 *)b)[99] = ((_Float16 *)a)[1] * ((_Float16 *)a)[5];
  ((int *)b)[60] = __builtin_popcount(((int *)a)[9]);
}
"""
LOOP = """
void kernel(T *restrict a, T *restrict b) {
  for (int i = 0; i < 256; i++) b[i] = b[i] OP a[i];
}
"""


def vectorized(text, target, **macros):
    kernel = kernel_from("k.c", text, macros=macros)
    return compile_kernel(
        open_llvm(None), kernel, VARIANTS["opt3_llc3"], TARGETS[target]
    ).build.vectorized


@pytest.mark.parametrize("target", TARGETS)
def test_moves_zeroing_and_scalars_in_vector_registers_do_not_count(target):
    assert not vectorized(SCALAR, target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("element", "op"), [("signed char", "+"), ("int", "^"), ("double", "/")])
def test_lanes_of_any_type_count(target, element, op):
    assert vectorized(LOOP, target, T=element, OP=op)


@pytest.mark.parametrize("target", ["pi", "mac"])
def test_half_precision_lanes_count(target):
    assert vectorized(LOOP, target, T="_Float16", OP="*")
