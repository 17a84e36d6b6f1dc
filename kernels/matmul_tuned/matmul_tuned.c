// A block of b stays in L2, a few rows of a in L1, and a tile of c in registers.
#include <stdint.h>
#if DTYPE_I8 && defined(__ARM_NEON)
#include <arm_neon.h>
#elif DTYPE_I8 && defined(__SSE2__)
#include <immintrin.h>
#endif

#include "vectors.h"

_Static_assert(BLOCK_N >= 1 && BLOCK_K >= 1, "BLOCK_N and BLOCK_K must be at least 1");

#define MIN(x, y) ((x) < (y) ? (x) : (y))
#define ROUND_UP(x, step) (((x) + (step) - 1) / (step) * (step))

enum {
  // The tile takes three quarters of the registers, and leaves the rest to a and b.
  ROWS = 6,
  VECTORS = REGISTERS / 8,
  COLUMNS = VECTORS * LANES,
  WIDTH = ROUND_UP(MIN(BLOCK_N, N), COLUMNS),
  DEPTH = ROUND_UP(MIN(BLOCK_K, K), GROUP),
};

typedef packed panel[DEPTH / GROUP][COLUMNS][GROUP];

static _Alignas(64) packed rows_of_a[ROWS][DEPTH];
static _Alignas(64) panel panels_of_b[WIDTH / COLUMNS];

// Both packings pad with zeros, so that every tile is computed whole.
INLINE void pack_a(const T *restrict a, long rows, long depth) {
  for (long i = 0; i < ROWS; i++) {
    long filled = i < rows ? depth : 0;
    for (long k = 0; k < filled; k++)
      rows_of_a[i][k] = a[i * K + k];
    for (long k = filled; k < ROUND_UP(depth, GROUP); k++)
      rows_of_a[i][k] = 0;
  }
}

INLINE void pack_line(packed (*restrict line)[GROUP], const T *restrict b, long depth, long columns) {
  for (long j = 0; j < COLUMNS; j++)
    for (long k = 0; k < GROUP; k++)
      line[j][k] = j < columns && k < depth ? b[k * N + j] : 0;
}

INLINE void pack_b(const T *b, long depth, long width) {
  for (long k = 0; k < depth; k += GROUP)
    for (long j = 0; j < width; j += COLUMNS) {
      packed(*line)[GROUP] = panels_of_b[j / COLUMNS][k / GROUP];
      // With constant bounds, the common case compiles to whole vectors.
      if (k + GROUP <= depth && j + COLUMNS <= width)
        pack_line(line, b + k * N + j, GROUP, COLUMNS);
      else
        pack_line(line, b + k * N + j, depth - k, width - j);
    }
}

INLINE void multiply_tile(vector tile[ROWS][VECTORS], panel b, long depth) {
  vector sums[ROWS][VECTORS] = {0};
  for (long k = 0; k < depth; k += GROUP)
#pragma unroll
    for (long i = 0; i < ROWS; i++)
#pragma unroll
      for (long v = 0; v < VECTORS; v++)
        sums[i][v] = multiply_add(sums[i][v], &rows_of_a[i][k], b[k / GROUP][v * LANES]);
  __builtin_memcpy(tile, sums, sizeof sums);
}

INLINE void store_tile(ACC *c, vector tile[ROWS][VECTORS], long rows, long columns, int is_first) {
  typedef ACC stored __attribute__((ext_vector_type(LANES), aligned(sizeof(ACC))));
  if (rows == ROWS && columns == COLUMNS) {
#pragma unroll
    for (long i = 0; i < ROWS; i++)
#pragma unroll
      for (long v = 0; v < VECTORS; v++) {
        stored *place = (stored *)(c + i * N + v * LANES);
        vector before = is_first ? (vector)0 : __builtin_convertvector(*place, vector);
        *place = __builtin_convertvector(before + tile[i][v], stored);
      }
    return;
  }
  lane edge[ROWS][COLUMNS];
  __builtin_memcpy(edge, tile, sizeof edge);
  for (long i = 0; i < rows; i++)
    for (long j = 0; j < columns; j++)
      c[i * N + j] = is_first ? edge[i][j] : c[i * N + j] + edge[i][j];
}

FULL_WIDTH void matmul_tuned(const T *restrict a, const T *restrict b, ACC *restrict c) {
  for (long n = 0; n < N; n += WIDTH)
    for (long k = 0; k < K; k += DEPTH) {
      long width = MIN(WIDTH, N - n), depth = MIN(DEPTH, K - k);
      pack_b(b + k * N + n, depth, width);
      for (long m = 0; m < M; m += ROWS) {
        long rows = MIN(ROWS, M - m);
        pack_a(a + m * K + k, rows, depth);
        for (long j = 0; j < width; j += COLUMNS) {
          vector tile[ROWS][VECTORS];
          multiply_tile(tile, panels_of_b[j / COLUMNS], depth);
          store_tile(c + m * N + n + j, tile, rows, MIN(COLUMNS, width - j), k == 0);
        }
      }
    }
}
