# c = a + b into the caller's buffer. Beside vec_add, it shows the cost of malloc and free.
source: vec_add_into.mlir
c_source: vec_add_into.c
params: {N: 1024}
dtypes:
  f32: {ADD: arith.addf}
  f16: {ADD: arith.addf}
  i8: {ADD: arith.addi}
args:
  - {name: a, dtype: T, shape: [N]}
  - {name: b, dtype: T, shape: [N]}
  - {name: c, dtype: T, shape: [N], role: out}
work: N
reference: ../vec_add/reference.py
