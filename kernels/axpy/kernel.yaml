# y += alpha * x, in place. INT8 accumulates in i32.
source: axpy.c
params: {N: 1024}
dtypes:
  f32: {ACC: f32, ALPHA: 2.5}
  f16: {ACC: f16, ALPHA: 2.5}
  i8: {ACC: i32, ALPHA: 23}
args:
  - {name: alpha, dtype: T, value: ALPHA}
  - {name: x, dtype: T, shape: [N]}
  - {name: y, dtype: ACC, shape: [N], role: inout}
work: N
reference: reference.py
