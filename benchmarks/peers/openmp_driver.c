/* The plain way to time matmul_threads: warm up, then print the median of many calls. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

void matmul_threads(const float *a, const float *b, float *c);

enum { CALLS = 21 };
static _Alignas(4096) float a[SIZE * SIZE], b[SIZE * SIZE], c[SIZE * SIZE];

static int ascending(const void *x, const void *y) {
  return (*(double *)x > *(double *)y) - (*(double *)x < *(double *)y);
}

int main(void) {
  double seconds[CALLS];
  for (int i = 0; i < SIZE * SIZE; i++) a[i] = b[i] = (float)rand() / (float)RAND_MAX;
  for (int i = -CALLS; i < CALLS; i++) {
    double start = omp_get_wtime();
    matmul_threads(a, b, c);
    seconds[i < 0 ? 0 : i] = omp_get_wtime() - start;
  }
  qsort(seconds, CALLS, sizeof *seconds, ascending);
  printf("%.0f\n", 1e9 * seconds[CALLS / 2]);
}
