float dot(const float *x, const float *y) {
  float sum = 0;
  for (long i = 0; i < N; i++)
    sum += x[i] * y[i];
  return sum;
}
