# One filter for each channel, channels last. H and W are the output's; the image comes already padded.
source: depthwise_conv2d.mlir
params: {H: 28, W: 28, C: 128, KH: 3, KW: 3, STRIDE: 1}
dtypes:
  f32: {ACC: f32, WIDEN: arith.bitcast, MUL: arith.mulf, ADD: arith.addf}
  f16: {ACC: f16, WIDEN: arith.bitcast, MUL: arith.mulf, ADD: arith.addf}
  i8: {ACC: i32, WIDEN: arith.extsi, MUL: arith.muli, ADD: arith.addi}
args:
  - {name: image, dtype: T, shape: [(H - 1) * STRIDE + KH, (W - 1) * STRIDE + KW, C]}
  - {name: weights, dtype: T, shape: [KH, KW, C]}
  - {name: output, dtype: ACC, shape: [H, W, C], role: out}
work: H * W * KH * KW * C
reference: reference.py
flags:
  # Unrolled whole, a short row could get no overlap check, and so would stay scalar.
  opt: -unroll-full-max-count=8
  llc: -fp-contract=fast
