#include <arm_neon.h>

/* Each is a 2 x 8 matrix times the transpose of another. */
#ifdef DTYPE_I8
void k(const int8_t *a, const int8_t *b, int32_t *c) {
  vst1q_s32(c, vmmlaq_s32(vdupq_n_s32(0), vld1q_s8(a), vld1q_s8(b)));
}
#else
static bfloat16x8_t half(const bfloat16_t *rows) {
  return vcombine_bf16(vld1_bf16(rows), vld1_bf16(rows + 8));
}

void k(const bfloat16_t *a, const bfloat16_t *b, float *c) {
  float32x4_t sums = vbfmmlaq_f32(vdupq_n_f32(0), half(a), half(b));
  vst1q_f32(c, vbfmmlaq_f32(sums, half(a + 4), half(b + 4)));
}
#endif
