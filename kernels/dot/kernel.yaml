# A float sum must keep its order, which holds it to one addition at a time even where LLVM calls
# the loop vectorised. The variant `reordered` lifts that rule.
source: dot.c
params: {N: 1024}
args:
  - {name: x, dtype: f32, shape: [N]}
  - {name: y, dtype: f32, shape: [N]}
returns: f32
work: N
reference: reference.py
variants:
  reordered: {clang: -O3 -fassociative-math -fno-signed-zeros -fno-trapping-math}
