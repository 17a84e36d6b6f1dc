#include <arm_sme.h>

/* It has a ZA of its own, so its caller's is saved and restored around it. */
__attribute__((noinline)) __arm_new("za") void disturb(void) __arm_streaming { svzero_za(); }

__arm_locally_streaming __arm_new("za") void k(const float *a, float *c) {
  for (long i = 0; i < N; i += svcntw()) {
    svbool_t active = svwhilelt_b32((int64_t)i, (int64_t)N);
    svzero_za();
    svmopa_za32_m(0, svptrue_b32(), active, svdup_f32(2), svld1(active, a + i));
    disturb();
    svst1_hor_za32(0, 0, active, c + i);
  }
}
