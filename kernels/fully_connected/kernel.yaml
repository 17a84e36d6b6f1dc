# C features to F, plus a bias. At a batch of 1 each weight is used once, so memory is the limit.
source: fully_connected.mlir
params: {BATCH: 1, C: 512, F: 1000}
dtypes:
  f32: {ACC: f32, WIDEN: arith.bitcast, MUL: arith.mulf, ADD: arith.addf}
  f16: {ACC: f16, WIDEN: arith.bitcast, MUL: arith.mulf, ADD: arith.addf}
  i8: {ACC: i32, WIDEN: arith.extsi, MUL: arith.muli, ADD: arith.addi}
args:
  - {name: features, dtype: T, shape: [BATCH, C]}
  - {name: weights, dtype: T, shape: [C, F]}
  - {name: bias, dtype: ACC, shape: [F]}
  - {name: output, dtype: ACC, shape: [BATCH, F], role: out}
work: BATCH * C * F
reference: reference.py
flags:
  # Unrolled whole, a short row could get no overlap check, and so would stay scalar.
  opt: -unroll-full-max-count=8
  llc: -fp-contract=fast
