# c = a b as one linalg.matmul, and a transform-dialect schedule that packs, tiles and vectorises it.
source: matmul_scheduled.mlir
llvm: 21
params: {M: 128, N: 128, K: 128, ROWS: 6, COLUMNS: 16, PANELS: 16, BLOCK_K: 256, TRANSPOSE_A: 1}
# The schedule's own names: a tile is HEIGHT × WIDTH, a block of k is DEPTH, padded to a multiple of
# STEP, and TURN_A and TURN_B say which operands are packed transposed.
dtypes:
  f32: &f32
    {ACC: f32, ZERO: "0.0", FORM: outer_products, HEIGHT: "${ROWS}", WIDTH: "${COLUMNS}",
     DEPTH: "${BLOCK_K}", STEP: 1, TURN_A: "${TRANSPOSE_A}", TURN_B: 0, LOOP_LANES: 0}
  f16: {<<: *f32, ACC: f16, WIDTH: "${2 * COLUMNS}"}
  i8:
    {ACC: i32, ZERO: 0, FORM: dot_products, HEIGHT: "${ROWS - ROWS // 3}", WIDTH: "${COLUMNS // 4}",
     DEPTH: "${4 * BLOCK_K}", STEP: 16, TURN_A: 0, TURN_B: 1, LOOP_LANES: 16}
args:
  - {name: a, dtype: T, shape: [M, K]}
  - {name: b, dtype: T, shape: [K, N]}
  - {name: c, dtype: ACC, shape: [M, N], role: out}
work: M * N * K
reference: ../matmul/reference.py
flags:
  # Left to itself (0), LLVM gives sdot half a register.
  opt: -force-vector-width=${LOOP_LANES}
mlir_passes:
  - "transform-interpreter{entry-point=${FORM}}"
  - "promote-buffers-to-stack{max-alloc-size-in-bytes=2097152}"

# For orch tune. The defaults suit NEON. COLUMNS and BLOCK_K count FP32 elements; see `dtypes`.
space:
  ROWS: {low: 2, high: 14}
  COLUMNS: [8, 16, 32, 64]               # LLVM keeps only a power of two in vector registers
  PANELS: {low: 1, high: 64, factor: 2}
  BLOCK_K: {low: 64, high: 1024, factor: 2}
  TRANSPOSE_A: [0, 1]
where:
  - 32 <= ROWS * COLUMNS <= 448          # at most 28 registers of AVX-512
  - PANELS * COLUMNS * BLOCK_K <= 2**19  # the packed block fits in 2 MiB of stack
