# c = a b with n innermost, tiled by MLIR. A tile size need not divide its dimension.
source: matmul_tiled.mlir
params: {M: 128, N: 128, K: 128, TILE_M: 32, TILE_N: 128, TILE_K: 32}
dtypes:
  f32: {ACC: f32, WIDEN: arith.bitcast, MUL: arith.mulf, ADD: arith.addf}
  f16: {ACC: f16, WIDEN: arith.bitcast, MUL: arith.mulf, ADD: arith.addf}
  i8: {ACC: i32, WIDEN: arith.extsi, MUL: arith.muli, ADD: arith.addi}
args:
  - {name: a, dtype: T, shape: [M, K]}
  - {name: b, dtype: T, shape: [K, N]}
  - {name: c, dtype: ACC, shape: [M, N], role: out}
work: M * N * K
reference: ../matmul/reference.py
mlir_passes:
  - convert-linalg-to-affine-loops
  - "affine-loop-tile{tile-sizes=${TILE_M},${TILE_K},${TILE_N}}"
flags:
  # Unrolled whole, a short row could get no overlap check, and so would stay scalar.
  opt: -unroll-full-max-count=8
  llc: -fp-contract=fast
