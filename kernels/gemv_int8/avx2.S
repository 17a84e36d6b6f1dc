/* 64 rows, with the sums in ymm0 to ymm7. rdi: steps, rsi: blocks, rdx: x, rcx: sums. */
#include "function.h"

function micro_kernel
  vzeroall
1:
  vpbroadcastw (%rdx), %xmm8
  vpmovsxbw %xmm8, %ymm8
  .irp i, 0, 1, 2, 3, 4, 5, 6, 7
  vpmovsxbw 16 * \i(%rsi), %ymm9
  vpmaddwd %ymm8, %ymm9, %ymm9
  vpaddd %ymm9, %ymm\i, %ymm\i
  .endr
  add $128, %rsi
  add $2, %rdx
  dec %rdi
  jnz 1b
  .irp i, 0, 1, 2, 3, 4, 5, 6, 7
  vmovdqu %ymm\i, 32 * \i(%rcx)
  .endr
  vzeroupper
  ret
