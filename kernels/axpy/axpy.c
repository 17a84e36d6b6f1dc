void axpy(T alpha, const T *restrict x, ACC *restrict y) {
  for (long i = 0; i < N; i++)
    y[i] += alpha * x[i];
}
