# A matrix product whose rows are shared out by OpenMP. Try --threads 1,2,4.
source: matmul_threads.c
threads: openmp
params: {M: 256, N: 256, K: 256}
args:
  - {name: a, dtype: f32, shape: [M, K]}
  - {name: b, dtype: f32, shape: [K, N]}
  - {name: c, dtype: f32, shape: [M, N], role: out}
work: M * N * K
reference: ../matmul/reference.py
