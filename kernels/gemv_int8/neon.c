/* 16 rows. One sdot adds four products to each of four sums. */
#include <arm_neon.h>
#include <string.h>

void micro_kernel(long steps, const int8_t *blocks, const int8_t *x, int32_t *sums) {
  int32x4_t sum[4] = {0};
  for (; steps--; blocks += 64, x += 4) {
    int32_t four;
    memcpy(&four, x, sizeof four);
    int8x16_t repeated = vreinterpretq_s8_s32(vdupq_n_s32(four));
    for (int i = 0; i < 4; i++) sum[i] = vdotq_s32(sum[i], vld1q_s8(blocks + 16 * i), repeated);
  }
  for (int i = 0; i < 4; i++) vst1q_s32(sums + 4 * i, sum[i]);
}
