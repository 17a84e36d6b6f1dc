/* 32 rows, with the sums in v16 to v23. x0: steps, x1: blocks, x2: x, x3: sums. */
#include "function.h"

function micro_kernel
  .irp sum, v16, v17, v18, v19, v20, v21, v22, v23
  movi \sum\().4s, 0
  .endr
1:
  ldr s24, [x2], 4
  ld1 {v0.16b-v3.16b}, [x1], 64
  ld1 {v4.16b-v7.16b}, [x1], 64
  sdot v16.4s, v0.16b, v24.4b[0]
  sdot v17.4s, v1.16b, v24.4b[0]
  sdot v18.4s, v2.16b, v24.4b[0]
  sdot v19.4s, v3.16b, v24.4b[0]
  sdot v20.4s, v4.16b, v24.4b[0]
  sdot v21.4s, v5.16b, v24.4b[0]
  sdot v22.4s, v6.16b, v24.4b[0]
  sdot v23.4s, v7.16b, v24.4b[0]
  subs x0, x0, 1
  b.ne 1b
  st1 {v16.4s-v19.4s}, [x3], 64
  st1 {v20.4s-v23.4s}, [x3]
  ret
