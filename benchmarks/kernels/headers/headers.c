/* A small kernel behind as many system headers as real ones have. */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#ifdef __aarch64__
#include <arm_neon.h>
#else
#include <immintrin.h>
#endif

void headers(const float *x, float *y) {
  for (int i = 0; i < N; i++)
    y[i] = fabsf(x[i]);
}
