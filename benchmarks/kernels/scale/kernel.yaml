# STREAM's scale.
source: scale.c
params: {N: 1024}
args:
  - {name: x, dtype: f32, shape: [N]}
  - {name: y, dtype: f32, shape: [N], role: out}
work: N
reference: reference.py
