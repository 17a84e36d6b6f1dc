# STREAM's triad.
source: triad.c
params: {N: 1024}
args:
  - {name: w, dtype: f32, shape: [N]}
  - {name: x, dtype: f32, shape: [N]}
  - {name: y, dtype: f32, shape: [N], role: out}
work: N
reference: reference.py
