void triad(const float *restrict w, const float *restrict x, float *restrict y) {
  for (long i = 0; i < N; i++)
    y[i] = w[i] + 3 * x[i];
}
