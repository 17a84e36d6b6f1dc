/* Doubles a vector in streaming mode, as an outer product with twos. */
  .globl k
k:
  stp d8, d9, [sp, -64]!
  stp d10, d11, [sp, 16]
  stp d12, d13, [sp, 32]
  stp d14, d15, [sp, 48]
  smstart
  mov x2, 0
  mov x3, N
  mov w12, 0
  fmov z1.s, 2.0
  ptrue p1.s
1:
  whilelt p0.s, x2, x3
  ld1w z0.s, p0/z, [x0, x2, lsl 2]
  zero {za}
  fmopa za0.s, p1/m, p0/m, z1.s, z0.s
  st1w {za0h.s[w12, 0]}, p0, [x1, x2, lsl 2]
  incw x2
  cmp x2, x3
  b.lt 1b
  smstop
  ldp d14, d15, [sp, 48]
  ldp d12, d13, [sp, 32]
  ldp d10, d11, [sp, 16]
  ldp d8, d9, [sp], 64
  ret
