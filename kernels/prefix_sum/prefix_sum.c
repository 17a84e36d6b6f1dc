// The pointers are restrict, so the dependence is the only obstacle.
void prefix_sum(const float *restrict x, float *restrict sums) {
  sums[0] = x[0];
  for (long i = 1; i < N; i++)
    sums[i] = sums[i - 1] + x[i];
}
