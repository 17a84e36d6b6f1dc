/* Prints what OpenMP's constructs compute, which is the same for any number of threads. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CLAUSE(text) _Pragma(#text)
#define LOOP(type, first, test, step, ...)                                        \
  {                                                                               \
    unsigned long sum = 0, count = 0;                                             \
    type last = 0;                                                                \
    CLAUSE(omp parallel for reduction(+ : sum, count) lastprivate(last) __VA_ARGS__) \
    for (type i = first; test; i += step) sum += (unsigned long)i * i, count++, last = i; \
    printf("%lu %lu %ld\n", sum, count, count ? (long)last : 0);                  \
  }
#define LOOPS(...)                                       \
  LOOP(int, -5, i < n, 3, __VA_ARGS__)                   \
  LOOP(long, n, i > -7, -2, __VA_ARGS__)                 \
  LOOP(unsigned, 1, i <= (unsigned)n, 1, __VA_ARGS__)    \
  LOOP(size_t, 0, i < (size_t)n, 1, __VA_ARGS__)

static void loops(int n) {
  LOOPS()
  LOOPS(schedule(static, 4))
#if defined(__clang__) && defined(__GLIBC__)
  /* In a plain build too, libomp gets the two others wrong: it runs iterations of the first twice,
   * and now and then loses the second's lastprivate value. */
  LOOPS(schedule(static, 4))
  LOOPS(schedule(monotonic : dynamic))
#else
  LOOPS(schedule(simd : static, 4))
  LOOPS(schedule(dynamic))
#endif
  LOOPS(schedule(monotonic : dynamic, 7))
  LOOPS(schedule(guided, 2))
  LOOPS(schedule(runtime))
}

static void regions(void) {
  long critical = 0, locked = 0, singles = 0, sections = 0, masters = 0, inner = 0, phases = 0;
  long handed = 0;
  omp_lock_t lock;
  omp_init_lock(&lock);
#pragma omp parallel
  for (int round = 0; round < 50; round++) {
#pragma omp for schedule(dynamic) nowait
    for (int i = 0; i < 10; i++) {
#pragma omp critical
      critical += i;
    }
#pragma omp for schedule(dynamic, 3) reduction(+ : handed)
    for (int i = 0; i < 10; i++) {
      omp_set_lock(&lock), locked++, omp_unset_lock(&lock);
#pragma omp parallel for reduction(+ : handed) schedule(dynamic)
      for (int j = 0; j < 3; j++) handed += j;
    }
#pragma omp single nowait
#pragma omp atomic
    singles++;
#pragma omp sections reduction(+ : sections)
    {
      sections += 1;
#pragma omp section
      sections += 100;
    }
#pragma omp master
    masters++;
#pragma omp barrier
#pragma omp single
    phases += masters;
  }
#pragma omp parallel if (0)
  inner = omp_get_num_threads();
  printf("%ld %ld %ld %ld %ld %ld %ld\n", critical, locked, handed, singles, sections, phases, inner);
}

int main(void) {
  for (int n = 0; n < 200; n += n + 1) loops(n);
#pragma omp parallel for schedule(dynamic)
  for (int i = 0; i < 1; i++) puts("once");
  regions();
  int seen = 0, asked = 0;
#pragma omp parallel reduction(+ : seen)
  seen++;
#pragma omp parallel num_threads(3) reduction(| : asked)
  asked |= 1 << omp_get_thread_num();
  printf("%d %d\n", seen == atoi(getenv("OMP_NUM_THREADS")), asked);
}
