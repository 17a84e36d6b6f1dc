# c = a b as MLIR lowers it by default: the sum over k is innermost, and walks down a column of b.
source: matmul.mlir
params: {M: 128, N: 128, K: 128}
dtypes:
  f32: {ACC: f32}
  f16: {ACC: f16}
  i8: {ACC: i32}
args:
  - {name: a, dtype: T, shape: [M, K]}
  - {name: b, dtype: T, shape: [K, N]}
  - {name: c, dtype: ACC, shape: [M, N], role: out}
work: M * N * K
reference: reference.py
flags:
  llc: -fp-contract=fast
