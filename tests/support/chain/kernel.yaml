source: chain.c
params: {N: 16}
args:
  - {name: x, dtype: f32, shape: [N]}
  - {name: y, dtype: f32, shape: [N], role: out}
reference: reference.py
