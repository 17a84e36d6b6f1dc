#include <stdint.h>

void gemv_int8(const int8_t *w, const int8_t *x, int32_t *y, const int8_t *packed) {
  for (long n = 0; n < N; n++) {
    int32_t sum = 0;
    for (long k = 0; k < K; k++) sum += w[n * K + k] * x[k];
    y[n] = sum;
  }
}
