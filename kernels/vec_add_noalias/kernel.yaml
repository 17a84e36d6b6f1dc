# The buffers are promised not to overlap, so the vector loop needs no run-time check.
source: vec_add_noalias.c
params: {N: 1024}
args:
  - {name: a, dtype: f32, shape: [N]}
  - {name: b, dtype: f32, shape: [N]}
  - {name: c, dtype: f32, shape: [N], role: out}
work: N
reference: ../vec_add/reference.py
