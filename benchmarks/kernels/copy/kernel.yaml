# STREAM's copy.
source: copy.c
params: {N: 1024}
args:
  - {name: x, dtype: f32, shape: [N]}
  - {name: y, dtype: f32, shape: [N], role: out}
reference: reference.py
