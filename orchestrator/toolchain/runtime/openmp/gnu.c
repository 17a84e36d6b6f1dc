/* What gcc calls for OpenMP. It shares out static loops by itself. */
#include "team.h"

#pragma clang diagnostic ignored "-Wunused-parameter"
#define REGION void (*work)(void *), void *data, unsigned threads

enum { BINDING_MASK = 7 };

static int critical, atomic;

API void GOMP_parallel(REGION, unsigned flags) {
  orch_check_binding(flags & BINDING_MASK);
  orch_fork(work, data, (int)threads);
}

API void GOMP_barrier(void) { orch_barrier(); }
API void GOMP_critical_start(void) { orch_lock(&critical); }
API void GOMP_critical_end(void) { orch_unlock(&critical); }
API void GOMP_critical_name_start(int *name) { orch_lock(name); }
API void GOMP_critical_name_end(int *name) { orch_unlock(name); }
API void GOMP_atomic_start(void) { orch_lock(&atomic); }
API void GOMP_atomic_end(void) { orch_unlock(&atomic); }
API bool GOMP_single_start(void) { return orch_single(); }
API void GOMP_loop_end(void) { orch_barrier(); }
API void GOMP_loop_end_nowait(void) {}
API void GOMP_sections_end(void) { orch_barrier(); }
API void GOMP_sections_end_nowait(void) {}

/* Bounds leave out their end. */
static struct loop loop_of(bool is_up, bool is_empty, uint64_t start, uint64_t end, uint64_t step,
                           uint64_t chunk, omp_sched_t kind) {
  uint64_t count = 0;
  if (!is_empty)
    count = 1 + (is_up ? (end - start - 1) / step : (start - end - 1) / -step);
  return (struct loop){start, step, count, {kind, chunk}};
}

static struct loop signed_loop(long start, long end, long step, long chunk, omp_sched_t kind) {
  return loop_of(step > 0, step > 0 ? start >= end : start <= end, (uint64_t)start, (uint64_t)end,
                 (uint64_t)step, (uint64_t)chunk, kind);
}

static bool next(void *start, void *end) {
  bool is_last;
  return orch_loop_next(start, end, &is_last);
}

struct combined {
  void (*work)(void *), *data;
  struct loop loop;
};

static void begin_and_work(void *data) {
  struct combined *combined = data;
  orch_loop_begin(combined->loop);
  combined->work(combined->data);
}

static void fork_loop(REGION, unsigned flags, struct loop loop) {
  GOMP_parallel(begin_and_work, &(struct combined){work, data, loop}, threads, flags);
}

#define SCHEDULE(name, kind, chunk, SIGNED_CHUNK, UNSIGNED_CHUNK)                                \
  API bool GOMP_loop_##name##_next(void *from, void *to) { return next(from, to); }              \
  API bool GOMP_loop_ull_##name##_next(void *from, void *to) { return next(from, to); }          \
  API bool GOMP_loop_##name##_start(long start, long end, long step, SIGNED_CHUNK() void *from,  \
                                    void *to) {                                                  \
    orch_loop_begin(signed_loop(start, end, step, chunk, kind));                                 \
    return next(from, to);                                                                       \
  }                                                                                              \
  API bool GOMP_loop_ull_##name##_start(bool is_up, uint64_t start, uint64_t end, uint64_t step, \
                                        UNSIGNED_CHUNK() void *from, void *to) {                 \
    bool is_empty = is_up ? start >= end : start <= end;                                         \
    orch_loop_begin(loop_of(is_up, is_empty, start, end, step, chunk, kind));                    \
    return next(from, to);                                                                       \
  }                                                                                              \
  API void GOMP_parallel_loop_##name(REGION, long start, long end, long step,                    \
                                     SIGNED_CHUNK() unsigned flags) {                            \
    fork_loop(work, data, threads, flags, signed_loop(start, end, step, chunk, kind));           \
  }

#define SIGNED() long chunk,
#define UNSIGNED() uint64_t chunk,
#define NONE()
SCHEDULE(dynamic, omp_sched_dynamic, chunk, SIGNED, UNSIGNED)
SCHEDULE(nonmonotonic_dynamic, omp_sched_dynamic, chunk, SIGNED, UNSIGNED)
SCHEDULE(guided, omp_sched_guided, chunk, SIGNED, UNSIGNED)
SCHEDULE(nonmonotonic_guided, omp_sched_guided, chunk, SIGNED, UNSIGNED)
SCHEDULE(runtime, 0, 0, NONE, NONE)
SCHEDULE(nonmonotonic_runtime, 0, 0, NONE, NONE)
SCHEDULE(maybe_nonmonotonic_runtime, 0, 0, NONE, NONE)

/* Sections count from 1, and 0 says that none is left. */
API unsigned GOMP_sections_next(void) {
  uint64_t section, after;
  return next(&section, &after) ? (unsigned)section : 0;
}

API unsigned GOMP_sections_start(unsigned count) {
  orch_loop_begin(signed_loop(1, count + 1, 1, 1, omp_sched_dynamic));
  return GOMP_sections_next();
}

API void GOMP_parallel_sections(REGION, unsigned count, unsigned flags) {
  fork_loop(work, data, threads, flags, signed_loop(1, count + 1, 1, 1, omp_sched_dynamic));
}
