# A 1 × 1 convolution from C channels to F, channels last.
source: pointwise_conv2d.mlir
params: {H: 14, W: 14, C: 64, F: 128}
dtypes:
  f32: {ACC: f32, WIDEN: arith.bitcast, MUL: arith.mulf, ADD: arith.addf}
  f16: {ACC: f16, WIDEN: arith.bitcast, MUL: arith.mulf, ADD: arith.addf}
  i8: {ACC: i32, WIDEN: arith.extsi, MUL: arith.muli, ADD: arith.addi}
args:
  - {name: image, dtype: T, shape: [H, W, C]}
  - {name: weights, dtype: T, shape: [C, F]}
  - {name: output, dtype: ACC, shape: [H, W, F], role: out}
work: H * W * C * F
reference: reference.py
flags:
  # Unrolled whole, a short row could get no overlap check, and so would stay scalar.
  opt: -unroll-full-max-count=8
  llc: -fp-contract=fast
