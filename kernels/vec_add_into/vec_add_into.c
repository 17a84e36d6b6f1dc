void vec_add_into(const T *a, const T *b, T *c) {
  for (long i = 0; i < N; i++)
    c[i] = a[i] + b[i];
}
