#include <arm_sve.h>

void k(const float *a, float *c) {
  for (long i = 0; i < N; i += STEP) {
    svbool_t active = svwhilelt_b32(i, (long)N);
    svst1(active, c + i, svmul_x(active, svld1(active, a + i), 2));
  }
}
