# C channels to F, channels last. H and W are the output's; the image comes already padded.
source: conv2d.mlir
params: {H: 14, W: 14, C: 16, F: 64, KH: 3, KW: 3, STRIDE: 1}
dtypes:
  f32: {ACC: f32, WIDEN: arith.bitcast, MUL: arith.mulf, ADD: arith.addf}
  f16: {ACC: f16, WIDEN: arith.bitcast, MUL: arith.mulf, ADD: arith.addf}
  i8: {ACC: i32, WIDEN: arith.extsi, MUL: arith.muli, ADD: arith.addi}
args:
  - {name: image, dtype: T, shape: [(H - 1) * STRIDE + KH, (W - 1) * STRIDE + KW, C]}
  - {name: weights, dtype: T, shape: [KH, KW, C, F]}
  - {name: output, dtype: ACC, shape: [H, W, F], role: out}
work: H * W * KH * KW * C * F
reference: reference.py
flags:
  # Unrolled whole, a short row could get no overlap check, and so would stay scalar.
  opt: -unroll-full-max-count=8
  llc: -fp-contract=fast
