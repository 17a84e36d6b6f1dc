source: passes.c
params: {N: 2048}
args:
  - {name: a, dtype: f32, shape: [N]}
  - {name: b, dtype: f32, shape: [N]}
  - {name: c, dtype: f32, shape: [N], role: out}
