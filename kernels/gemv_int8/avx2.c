/* 32 rows. One vpmaddwd gives two products for each of eight sums. */
#include <immintrin.h>
#include <stdint.h>

void micro_kernel(long steps, const int8_t *blocks, const int8_t *x, int32_t *sums) {
  __m256i sum[4] = {0};
  for (; steps--; blocks += 64, x += 2) {
    __m256i repeated = _mm256_broadcastd_epi32(_mm_cvtepi8_epi16(_mm_loadu_si16(x)));
    for (int i = 0; i < 4; i++) {
      __m256i weights = _mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)blocks + i));
      sum[i] = _mm256_add_epi32(sum[i], _mm256_madd_epi16(weights, repeated));
    }
  }
  for (int i = 0; i < 4; i++) _mm256_storeu_si256((__m256i *)sums + i, sum[i]);
}
