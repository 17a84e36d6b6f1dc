// The target's vectors, and its best multiply-add for the dtype.
//
// A vector has LANES sums of type `lane`. One multiply-add gives each the products of GROUP
// neighbours along k, which are packed side by side as type `packed`.

#if defined(__AVX512BW__)
enum { VECTOR_BYTES = 64, REGISTERS = 32 };
#define PAIR_SUMS _mm512_madd_epi16
#elif defined(__AVX2__)
enum { VECTOR_BYTES = 32, REGISTERS = 16 };
#define PAIR_SUMS _mm256_madd_epi16
#elif defined(__SSE2__)
enum { VECTOR_BYTES = 16, REGISTERS = 16 };
#define PAIR_SUMS _mm_madd_epi16
#else
enum { VECTOR_BYTES = 16, REGISTERS = 32 };
#endif

// Unless told, LLVM splits 512-bit vectors in two on most CPUs that have them.
#define FULL_WIDTH __attribute__((min_vector_width(8 * VECTOR_BYTES)))
#define INLINE static inline __attribute__((always_inline)) FULL_WIDTH

#if DTYPE_F16 && !defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC)
typedef float lane;
#else
typedef ACC lane;
#endif

#if DTYPE_I8 && defined(__ARM_FEATURE_DOTPROD)
typedef int8_t packed;
#elif DTYPE_I8 && defined(PAIR_SUMS)
typedef int16_t packed;
#else
typedef lane packed;
#endif

enum { LANES = VECTOR_BYTES / sizeof(lane), GROUP = sizeof(lane) / sizeof(packed) };
typedef lane vector __attribute__((ext_vector_type(LANES)));

// Adds to each lane of `sums` the group at `a` times that lane's group at `b`.
INLINE vector multiply_add(vector sums, const packed *a, const packed *b) {
  lane group;
  vector right;
  __builtin_memcpy(&group, a, sizeof group);
  __builtin_memcpy(&right, b, sizeof right);
  vector left = group;
#if DTYPE_I8 && defined(__ARM_FEATURE_DOTPROD)
  return (vector)vdotq_s32((int32x4_t)sums, (int8x16_t)right, (int8x16_t)left);
#elif DTYPE_I8 && defined(PAIR_SUMS)
  return sums + (vector)PAIR_SUMS(left, right);
#else
  return sums + left * right;
#endif
}
