# Each sum needs the one before it, so the loop cannot be vectorised.
source: prefix_sum.c
params: {N: 1024}
args:
  - {name: x, dtype: f32, shape: [N]}
  - {name: sums, dtype: f32, shape: [N], role: out}
work: N
reference: reference.py
