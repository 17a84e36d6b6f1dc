"""Kernels whose instructions are counted under qemu, and a lab with nothing else in it."""

import pytest

from tests.support.kernels import write_kernel

needs_qemu = pytest.mark.usefixtures("qemu")

_LOOP = r"""
__attribute__((naked)) void loop(float *a, float *c) {
  __asm__("   ldr x2, =%d\n"
          "1: ldr s0, [x0], 4\n"
          "   fadd s0, s0, s0\n"
          "   str s0, [x1], 4\n"
          "   subs x2, x2, 1\n"
          "   b.ne 1b\n"
          "   .fill %d, 4, 0xd503201f\n"
          "   ret\n");
}
"""
# It takes blocks from the heap and from mmap, and memcpy's path depends on where the stack is.
_LIBC = """
#include <stdlib.h>
#include <string.h>
void libc(float *a, float *c) {
  char local[4 * N + 16], *volatile stack = local;
  float *volatile small = malloc(4 * N), *volatile large = malloc(1 << 20);
  for (int i = 0; i < 16; i++)
    if (((unsigned long)stack >> (4 + i % 8)) & 1)
      memcpy(stack + i, a, 4 * N);
  memcpy(small, a, 4 * N);
  for (long i = 0; i < N; i++)
    c[i] = large[i] = 2 * small[i];
  free(small), free(large);
}
"""


def write_lab(folder):
    (folder / "lab.yaml").write_text("devices: {arm: {transport: qemu}}")
    return folder / "lab.yaml"


def write_loop(folder, n=1000, nops=0):
    """By hand: a load, five instructions an element, the NOPs and a return."""
    return write_kernel(folder, "loop", text=_LOOP % (n, nops), params={"N": n})


def write_libc_user(folder):
    return write_kernel(folder, "libc", text=_LIBC)
