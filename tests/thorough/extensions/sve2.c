#include <arm_sve.h>

/* The exclusive-or of three alike is the same again. */
void k(const float *a, float *c) {
  for (long i = 0; i < N; i += svcntw()) {
    svbool_t active = svwhilelt_b32(i, (long)N);
    svuint32_t bits = svreinterpret_u32(svmul_x(active, svld1(active, a + i), 2));
    svst1(active, c + i, svreinterpret_f32(sveor3(bits, bits, bits)));
  }
}
