/* Doubles a vector after STEPS dependent multiplications, which take nearly all of its time. */
void chain(const float *x, float *y) {
  unsigned state = 1;
#pragma clang loop unroll(disable)
  for (int i = 0; i < STEPS; i++) {
    state *= state;
    __asm__ volatile("" : "+r"(state));
  }
  for (int i = 0; i < N; i++)
    y[i] = FACTOR * x[i];
}
