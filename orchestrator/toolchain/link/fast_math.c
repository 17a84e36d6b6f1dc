/* Flushes denormals to zero, as the start-up file does that clang and gcc link for -ffast-math. */
#include <stdint.h>

__attribute__((constructor)) static void flush_denormals(void) {
#ifdef __aarch64__
  enum { FLUSH_TO_ZERO = 1 << 24 };
  uint64_t control;
  __asm__ volatile("mrs %0, fpcr" : "=r"(control));
  __asm__ volatile("msr fpcr, %0" : : "r"(control | FLUSH_TO_ZERO));
#else
  enum { DENORMALS_ARE_ZERO = 1 << 6, FLUSH_TO_ZERO = 1 << 15 };
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | DENORMALS_ARE_ZERO | FLUSH_TO_ZERO);
#endif
}
