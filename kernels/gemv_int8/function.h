/* Begins a function that C can call. On macOS its symbol has an underscore in front. */
.macro function name
  .text
  .p2align 4
#ifdef __APPLE__
  .globl _\name
_\name:
#else
  .globl \name
\name:
#endif
.endm
