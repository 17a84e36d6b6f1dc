void copy(const float *restrict x, float *restrict y) {
  for (long i = 0; i < N; i++)
    y[i] = x[i];
}
