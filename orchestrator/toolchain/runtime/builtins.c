/* What compilers call for bf16 and SME, and zig's own library lacks. */
#include "bf16.h"

#define WEAK __attribute__((weak))

/* Both types travel in the same registers, and this one is storage that no compiler converts. */
static _Float16 as_argument(uint16_t bits) {
  _Float16 value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

WEAK _Float16 __truncsfbf2(float value) { return as_argument(bf16_of(value)); }

/* A first rounding that is inexact leaves an odd last bit, so the second meets no false tie. */
WEAK _Float16 __truncdfbf2(double value) {
  float single = (float)value;
  uint32_t bits;
  memcpy(&bits, &single, sizeof bits);
  if (single != value && value == value && !(bits & 1))
    bits += __builtin_fabs(single) < __builtin_fabs(value) ? 1 : -1;
  memcpy(&single, &bits, sizeof single);
  return __truncsfbf2(single);
}

WEAK float __extendbfsf2(_Float16 value) {
  uint16_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bf16_widened(bits);
}

#ifdef __aarch64__
#ifdef __APPLE__
#define ROUTINE(name) ".globl _" name "\n.weak_definition _" name "\n.p2align 2\n_" name ":\n"
#else
#define ROUTINE(name)                                                               \
  ".section .text." name ", \"ax\"\n.weak " name "\n.type " name ", %function\n" \
  ".p2align 2\n" name ":\n"
#endif

/* The block that TPIDR2_EL0 points to has a buffer's address, then a number of ZA's rows. */
#define EACH_ROW(block, instruction)                                            \
  "ldrh w14, [" block ", 8]\n ldr x16, [" block "]\n"                           \
  "cbz w14, 2f\n cbz x16, 2f\n mov w15, 0\n"                                    \
  "1: " instruction " za[w15, 0], [x16]\n"                                      \
  "addsvl x16, x16, 1\n add w15, w15, 1\n cmp w15, w14\n b.ne 1b\n 2: ret\n"

/* The support routines of AAPCS64. Only code that has SME calls them, so they take it as given. */
__asm__(".text\n.arch_extension sme\n"
        ROUTINE("__arm_sme_state")
        "mrs x0, svcr\n orr x0, x0, 0xc000000000000000\n mrs x1, tpidr2_el0\n ret\n"
        ROUTINE("__arm_tpidr2_save")
        "mrs x16, tpidr2_el0\n cbz x16, 2f\n" EACH_ROW("x16", "str")
        ROUTINE("__arm_tpidr2_restore") EACH_ROW("x0", "ldr"));
#endif
