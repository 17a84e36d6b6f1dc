# vec_add one element short of 1,024, which leaves the longest remainder at any vector width.
source: ../vec_add/vec_add.mlir
c_source: ../vec_add/vec_add.c
function: vec_add
params: {N: 1023}
args:
  - {name: a, dtype: f32, shape: [N]}
  - {name: b, dtype: f32, shape: [N]}
  - {name: c, dtype: f32, shape: [N], role: result}
work: N
reference: ../vec_add/reference.py
