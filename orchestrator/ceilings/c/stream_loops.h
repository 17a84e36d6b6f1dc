/* The stream loops at one vector width. Included once for each width, with these defined:
 *   NAMED(x)      x behind the width's prefix      LABEL     the width's name
 *   VECTOR        the vector type                  REGISTER  its inline-assembly constraint
 *   TARGET        the attribute that enables it
 *   STORE_PAST_CACHE(at, low, high), DRAIN()       two non-temporal stores, and their fence
 *
 * The loops only move data. Empty assembly statements keep the compiler from dropping a load or
 * calling memcpy, and cost no instruction. */

#define INLINE static inline __attribute__((always_inline)) TARGET

/* Two vectors at a time, which AArch64 moves with one instruction. */
INLINE void NAMED(move_pair)(Mix mix, bool bypass, char *at, size_t stride, VECTOR filler) {
  VECTOR *first = (VECTOR *)at, *second = (VECTOR *)(at + stride);
  VECTOR low = filler, high = filler;
  if (mix != WRITE) {
    low = first[0], high = first[1];
    __asm__ volatile("" : "+" REGISTER(low), "+" REGISTER(high));
  }
  if (mix == ADD || mix == AXPY) __asm__ volatile("" ::REGISTER(second[0]), REGISTER(second[1]));
  if (mix == READ) return;
  VECTOR *to = mix == ADD                   ? (VECTOR *)(at + 2 * stride)
               : mix == COPY || mix == AXPY ? second
                                            : first;
  if (bypass) {
    STORE_PAST_CACHE(to, low, high);
  } else {
    to[0] = low, to[1] = high;
  }
  /* Stores stay in order of address: some cores merge only neighbours. */
  __asm__ volatile("" ::: "memory");
}

INLINE void NAMED(prefetch)(Mix mix, char *at, size_t stride) {
  enum { AHEAD_BYTES = 2048, TO_L2 = 2 };
  int arrays = mix == ADD ? 3 : mix == COPY || mix == AXPY ? 2 : 1;
#pragma clang loop unroll(full)
  for (int array = 0; array < arrays; array++)
    __builtin_prefetch(at + array * stride + AHEAD_BYTES, 0, TO_L2);
}

/* Several `ways` walk as many parts of each array at once, which keeps more misses in flight. */
INLINE void NAMED(walk)(Mix mix, int ways, bool prefetch, bool bypass, char *first, size_t bytes,
                        size_t stride, size_t passes) {
  enum { STEP_BYTES = 256, LINE_BYTES = 64 };
  /* Not zero: some cores skip stores of zeros over zeros. */
  VECTOR filler = (VECTOR){0} + 1;
  __asm__ volatile("" : "+" REGISTER(filler));
  size_t part = bytes / ways;
  while (passes--) {
#pragma clang loop unroll(disable)
    for (char *at = first; at != first + part; at += STEP_BYTES) {
#pragma clang loop unroll(full)
      for (int way = 0; way < ways; way++) {
#pragma clang loop unroll(full)
        for (size_t i = 0; i < STEP_BYTES; i += LINE_BYTES)
          if (prefetch) NAMED(prefetch)(mix, at + way * part + i, stride);
#pragma clang loop unroll(full)
        for (size_t i = 0; i < STEP_BYTES; i += 2 * sizeof(VECTOR))
          NAMED(move_pair)(mix, bypass, at + way * part + i, stride, filler);
      }
    }
  }
  if (bypass) DRAIN();
}

#define WALK(name, mix, ...)                                                                   \
  static TARGET void NAMED(name##_##mix)(char *first, size_t bytes, size_t stride, size_t n) { \
    NAMED(walk)(mix, __VA_ARGS__, first, bytes, stride, n);                                    \
  }

#define THROUGH_CACHE(name, ways, prefetch)                        \
  WALK(name, READ, ways, prefetch, false)                          \
  WALK(name, WRITE, ways, prefetch, false)                         \
  WALK(name, COPY, ways, prefetch, false)                          \
  WALK(name, ADD, ways, prefetch, false)                           \
  WALK(name, UPDATE, ways, prefetch, false)                        \
  WALK(name, AXPY, ways, prefetch, false)                          \
  static const StreamLoop NAMED(name) = {LABEL " " #name, false, { \
      NAMED(name##_READ), NAMED(name##_WRITE), NAMED(name##_COPY), \
      NAMED(name##_ADD), NAMED(name##_UPDATE), NAMED(name##_AXPY)}};

#define PAST_CACHE(name, ways)                                     \
  WALK(name, WRITE, ways, false, true)                             \
  WALK(name, COPY, ways, false, true)                              \
  WALK(name, ADD, ways, false, true)                               \
  WALK(name, UPDATE, ways, false, true)                            \
  WALK(name, AXPY, ways, false, true)                              \
  static const StreamLoop NAMED(name) = {LABEL " " #name, true, {  \
      NULL, NAMED(name##_WRITE), NAMED(name##_COPY),               \
      NAMED(name##_ADD), NAMED(name##_UPDATE), NAMED(name##_AXPY)}};

THROUGH_CACHE(plain, 1, false)
THROUGH_CACHE(four_ways, 4, false)
THROUGH_CACHE(prefetched, 1, true)
PAST_CACHE(non_temporal, 1)
PAST_CACHE(non_temporal_four_ways, 4)

static void NAMED(offer_streams)(Loops *loops) {
  offer_stream(loops, &NAMED(plain));
  offer_stream(loops, &NAMED(four_ways));
  offer_stream(loops, &NAMED(prefetched));
  offer_stream(loops, &NAMED(non_temporal));
  offer_stream(loops, &NAMED(non_temporal_four_ways));
}

#undef NAMED
#undef LABEL
#undef VECTOR
#undef TARGET
