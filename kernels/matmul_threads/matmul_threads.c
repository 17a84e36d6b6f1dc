enum { ROWS = 4, COLUMNS = 16 };

/* With constant sizes, the compiler keeps the tile's sums in vector registers. */
static inline __attribute__((always_inline)) void tile(const float *a, const float *b, float *c,
                                                       long rows, long columns) {
  float sums[ROWS][COLUMNS] = {{0}};
  for (long k = 0; k < K; k++)
    for (long m = 0; m < rows; m++)
      for (long n = 0; n < columns; n++) sums[m][n] += a[m * K + k] * b[k * N + n];
  for (long m = 0; m < rows; m++)
    for (long n = 0; n < columns; n++) c[m * N + n] = sums[m][n];
}

void matmul_threads(const float *a, const float *b, float *c) {
#pragma omp parallel for
  for (long m = 0; m < M; m += ROWS)
    for (long n = 0; n < N; n += COLUMNS) {
      long rows = M - m < ROWS ? M - m : ROWS, columns = N - n < COLUMNS ? N - n : COLUMNS;
      if (rows == ROWS && columns == COLUMNS)
        tile(a + m * K, b + n, c + m * N + n, ROWS, COLUMNS);
      else
        tile(a + m * K, b + n, c + m * N + n, rows, columns);
    }
}
