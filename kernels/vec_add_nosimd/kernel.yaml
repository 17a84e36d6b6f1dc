# vec_add for a target with no SIMD. Each back end ignores the other's features. x86-64 has no
# scalar SSE without vector SSE, so there the additions are x87's.
source: ../vec_add/vec_add.mlir
function: vec_add
params: {N: 1024}
args:
  - {name: a, dtype: f32, shape: [N]}
  - {name: b, dtype: f32, shape: [N]}
  - {name: c, dtype: f32, shape: [N], role: result}
work: N
reference: ../vec_add/reference.py
flags:
  opt: -mattr=-neon,-sve,-sse
  llc: -mattr=-neon,-sve,-sse
