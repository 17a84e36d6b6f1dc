# c = a b, packed and register-blocked in the target's own vectors, for any M, N and K.
# A BLOCK_K × BLOCK_N piece of b is packed at a time, and should fit in L2.
source: matmul_tuned.c
params: {M: 128, N: 128, K: 128, BLOCK_N: 256, BLOCK_K: 256}
dtypes:
  f32: {ACC: f32}
  f16: {ACC: f16}
  i8: {ACC: i32}
args:
  - {name: a, dtype: T, shape: [M, K]}
  - {name: b, dtype: T, shape: [K, N]}
  - {name: c, dtype: ACC, shape: [M, N], role: out}
work: M * N * K
reference: ../matmul/reference.py
