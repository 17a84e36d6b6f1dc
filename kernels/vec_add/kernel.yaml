# c = a + b into a new buffer: the kernel of the published opt × llc experiment.
source: vec_add.mlir
c_source: vec_add.c
params: {N: 1024}
args:
  - {name: a, dtype: f32, shape: [N]}
  - {name: b, dtype: f32, shape: [N]}
  - {name: c, dtype: f32, shape: [N], role: result}
work: N
reference: reference.py
