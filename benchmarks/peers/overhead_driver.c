/* The plain way to time kernels/openmp: warm up, then print the median of many calls. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

void openmp(void);

enum { CALLS = 101 };

static int ascending(const void *x, const void *y) {
  return (*(double *)x > *(double *)y) - (*(double *)x < *(double *)y);
}

int main(void) {
  double seconds[CALLS];
  for (double start = omp_get_wtime(); omp_get_wtime() - start < 0.03;) openmp();
  for (int i = 0; i < CALLS; i++) {
    double start = omp_get_wtime();
    openmp();
    seconds[i] = omp_get_wtime() - start;
  }
  qsort(seconds, CALLS, sizeof *seconds, ascending);
  printf("%.0f\n", 1e9 * seconds[CALLS / 2]);
}
