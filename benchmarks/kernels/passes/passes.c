/* Adds two vectors PASSES times, so that one pass more is a known share more work. MARK changes
 * machine code that lies outside the loops and never runs. */
void passes(const float *restrict a, const float *restrict b, float *restrict c) {
#pragma clang loop unroll(disable)
  for (int pass = 0; pass < PASSES; pass++) {
#pragma clang loop unroll_count(4)
    for (int i = 0; i < N; i++)
      c[i] = a[i] + b[i];
    __asm__ volatile("" : : "r"(a), "r"(b), "r"(c) : "memory");
  }
  if (__builtin_expect(a[0] > 1e30f, 0))
    c[0] = MARK;
}
