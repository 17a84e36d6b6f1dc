# c starts one element into a. The vector loop is built, but its overlap check sends every call to
# the scalar fallback. Each sum feeds the next, so the vector loop would give a wrong answer.
source: ../vec_add_into/vec_add_into.c
function: vec_add_into
params: {N: 1024}
dtypes: [f32]
args:
  - {name: a, dtype: T, shape: [N + 1]}
  - {name: b, dtype: T, shape: [N]}
  - {name: c, dtype: T, shape: [N], role: inout, alias: a, offset: 4}
work: N
reference: reference.py
