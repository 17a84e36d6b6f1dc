// restrict becomes LLVM's noalias.
void vec_add_noalias(const float *restrict a, const float *restrict b, float *restrict c) {
  for (long i = 0; i < N; i++)
    c[i] = a[i] + b[i];
}
