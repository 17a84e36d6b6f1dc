# An INT8 matrix times a vector: by the compiler, with intrinsics and in assembly.
source: gemv_int8.c
params: {N: 256, K: 512}
args:
  - {name: w, dtype: i8, shape: [N, K]}
  - {name: x, dtype: i8, shape: [K], padding: 4}
  - {name: y, dtype: i32, shape: [N], role: out}
  - {name: packed, dtype: i8, shape: [N + 64, K + 4], role: scratch}
work: N * K
reference: reference.py

# Each micro-kernel takes the weights in blocks of ROWS by DEPTH, which `pack` makes of `w`.
x-packed: &packed {function: gemv_packed, setup: pack}
variants:
  neon_intrinsics: {<<: *packed, source: [packed.c, neon.c], params: {ROWS: 16, DEPTH: 4}, requires: [asimddp]}
  neon_assembly: {<<: *packed, source: [packed.c, neon.S], params: {ROWS: 32, DEPTH: 4}, requires: [asimddp]}
  avx2_intrinsics: {<<: *packed, source: [packed.c, avx2.c], params: {ROWS: 32, DEPTH: 2}, requires: [avx2]}
  avx2_assembly: {<<: *packed, source: [packed.c, avx2.S], params: {ROWS: 64, DEPTH: 2}, requires: [avx2]}
  gcc_O3: {cc: {aarch64-linux: aarch64-linux-gnu-gcc, x86_64-linux: gcc}, cflags: [-O3]}
