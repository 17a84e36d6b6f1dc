#include <stdlib.h>

float *vec_add(const float *a, const float *b) {
  float *c = malloc(N * sizeof(float));
  for (long i = 0; i < N; i++)
    c[i] = a[i] + b[i];
  return c;
}
