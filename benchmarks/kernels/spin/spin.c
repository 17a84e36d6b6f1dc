/* A chain of multiplies, which a neighbour on the core hardly slows. */
int main(void) {
  unsigned long state = 1;
  for (long i = 0; i < N; i++) {
    state = state * state + 3;
    __asm__ volatile("" : "+r"(state));
  }
}
