/* What the micro-kernels share. The weights of ROWS outputs lie together: DEPTH of each in turn. */
#include <stdint.h>
#include <string.h>

enum { STEPS = (K + DEPTH - 1) / DEPTH };

void micro_kernel(long steps, const int8_t *blocks, const int8_t *x, int32_t *sums);

void pack(const int8_t *w, const int8_t *x, int32_t *y, int8_t *packed) {
  for (long first = 0; first < N; first += ROWS)
    for (long step = 0; step < STEPS; step++)
      for (long n = first; n < first + ROWS; n++)
        for (long k = step * DEPTH; k < (step + 1) * DEPTH; k++)
          *packed++ = n < N && k < K ? w[n * K + k] : 0;
}

void gemv_packed(const int8_t *w, const int8_t *x, int32_t *y, const int8_t *packed) {
  long first = 0;
  for (; first + ROWS <= N; first += ROWS)
    micro_kernel(STEPS, packed + first * STEPS * DEPTH, x, y + first);
  if (first < N) {
    int32_t last[ROWS];
    micro_kernel(STEPS, packed + first * STEPS * DEPTH, x, last);
    memcpy(y + first, last, N % ROWS * sizeof *y);
  }
}
