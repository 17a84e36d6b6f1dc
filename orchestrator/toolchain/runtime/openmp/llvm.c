/* What clang and MLIR call for OpenMP. Most calls begin with a source location and a thread's id,
 * of which none is needed here. */
#include <stdarg.h>
#include <stddef.h>

#include "team.h"

#pragma clang diagnostic ignored "-Wunused-parameter"
#define CALLER void *location, int32_t id

enum { MOST_SHARED = 64, MOST_NESTED = 16 };
enum { STATIC_CHUNKED = 33, STATIC, DYNAMIC, GUIDED, RUNTIME, AUTO };
enum { SIMD_STATIC_CHUNKED = 45, SIMD_GUIDED, SIMD_RUNTIME, SCHEDULE_MASK = 0xffff };

struct call {
  void (*outlined)(int32_t *, int32_t *);
  int count;
  void *shared[MOST_SHARED];
};

/* The caller clears the stack, so a function can be given more arguments than it takes. */
#define FOUR(each, at) each(at), each(at + 1), each(at + 2), each(at + 3)
#define SIXTEEN(each, at) FOUR(each, at), FOUR(each, at + 4), FOUR(each, at + 8), FOUR(each, at + 12)
#define ALL(each) SIXTEEN(each, 0), SIXTEEN(each, 16), SIXTEEN(each, 32), SIXTEEN(each, 48)
#define TYPE(at) void *
#define VALUE(at) call->shared[at]

static void run(void *data) {
  struct call *call = data;
  int32_t number = orch_seat.number;
  void *outlined = (void *)call->outlined;
  if (call->count <= 4)
    ((void (*)(int32_t *, int32_t *, FOUR(TYPE, 0)))outlined)(&number, &number, FOUR(VALUE, 0));
  else
    ((void (*)(int32_t *, int32_t *, ALL(TYPE)))outlined)(&number, &number, ALL(VALUE));
}

API void __kmpc_fork_call(void *location, int32_t count, void (*outlined)(int32_t *, int32_t *), ...) {
  if (count > MOST_SHARED)
    orch_refuse("a region that shares over 64 variables");
  struct call call = {outlined, count, {0}};
  va_list shared;
  va_start(shared, outlined);
  for (int i = 0; i < count; i++)
    call.shared[i] = va_arg(shared, void *);
  va_end(shared);
  orch_fork(run, &call, orch_seat.asked_for);
}

static __thread struct seat outer[MOST_NESTED];
static __thread int depth;

API void __kmpc_serialized_parallel(CALLER) {
  if (depth == MOST_NESTED)
    orch_refuse("regions that are nested over 16 deep");
  orch_enter_alone(&outer[depth++]);
}

API void __kmpc_end_serialized_parallel(CALLER) { orch_seat = outer[--depth]; }

API int32_t __kmpc_global_thread_num(void *location) { return orch_seat.number; }
API void __kmpc_push_num_threads(CALLER, int32_t threads) { orch_seat.asked_for = threads; }
API void __kmpc_push_proc_bind(CALLER, int32_t policy) { orch_check_binding((unsigned)policy); }
API void __kmpc_barrier(CALLER) { orch_barrier(); }
API void __kmpc_flush(void *location) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
API void __kmpc_critical(CALLER, int *name) { orch_lock(name); }
API void __kmpc_end_critical(CALLER, int *name) { orch_unlock(name); }
API int32_t __kmpc_single(CALLER) { return orch_single(); }
API void __kmpc_end_single(CALLER) {}
API int32_t __kmpc_master(CALLER) { return !orch_seat.number; }
API void __kmpc_end_master(CALLER) {}
API int32_t __kmpc_masked(CALLER, int32_t filter) { return orch_seat.number == filter; }
API void __kmpc_end_masked(CALLER) {}
API void __kmpc_for_static_fini(CALLER) {}
API void __kmpc_dispatch_deinit(CALLER) {}

/* 1 has each thread add its part itself, which it does under the lock. */
#define REDUCTION CALLER, int32_t count, size_t size, void *own, void *combine, int *lock
API int32_t __kmpc_reduce_nowait(REDUCTION) { return orch_lock(lock), 1; }
API int32_t __kmpc_reduce(REDUCTION) { return orch_lock(lock), 1; }
API void __kmpc_end_reduce_nowait(CALLER, int *lock) { orch_unlock(lock); }
API void __kmpc_end_reduce(CALLER, int *lock) { orch_unlock(lock), orch_barrier(); }

/* Bounds include their end. */
#define STEPS_UP(from, to, size) \
  ((to) < (from) ? 0 : ((uint64_t)(to) - (uint64_t)(from)) / (size) + 1)
#define ITERATIONS(low, high, step) \
  ((step) > 0 ? STEPS_UP(low, high, (uint64_t)(step)) : STEPS_UP(high, low, -(uint64_t)(step)))

/* This thread's first stretch of a static loop, and the distance to its next. */
struct share {
  uint64_t first, count, stride;
  bool is_last;
};

static struct share share_of(uint64_t count, int32_t schedule, int64_t chunk) {
  uint64_t size = (uint64_t)orch_seat.size, number = (uint64_t)orch_seat.number;
  uint64_t each = chunk > 0 ? (uint64_t)chunk : 1;
  if ((schedule &= SCHEDULE_MASK) == SIMD_STATIC_CHUNKED)
    each = ((count + size - 1) / size + each - 1) / each * each ?: each;
  else if (schedule != STATIC_CHUNKED) {
    uint64_t extra = count % size, own = count / size + (number < extra);
    uint64_t first = number * (count / size) + (number < extra ? number : extra);
    return (struct share){first, own, count, own && first + own == count};
  }
  return (struct share){number * each, each, size * each, (count - 1) / each % size == number};
}

static struct schedule schedule_of(int32_t schedule, int64_t chunk) {
  uint64_t size = chunk > 0 ? (uint64_t)chunk : 0;
  switch (schedule & SCHEDULE_MASK) {
  case STATIC:
    return (struct schedule){omp_sched_static, 0};
  case STATIC_CHUNKED:
    return (struct schedule){omp_sched_static, size};
  case DYNAMIC:
    return (struct schedule){omp_sched_dynamic, size};
  case GUIDED:
  case SIMD_GUIDED:
  case AUTO:
    return (struct schedule){omp_sched_guided, size};
  case RUNTIME:
  case SIMD_RUNTIME:
    return (struct schedule){0};
  default:
    orch_refuse("that loop's schedule");
  }
}

#define LOOPS(suffix, Index, Step)                                                               \
  API void __kmpc_for_static_init_##suffix(CALLER, int32_t schedule, int32_t *is_last,           \
                                           Index *low, Index *high, Step *stride, Step step,     \
                                           Step chunk) {                                         \
    uint64_t count = ITERATIONS(*low, *high, step);                                              \
    struct share own = share_of(count, schedule, chunk);                                         \
    *is_last = count && own.is_last, *stride = (Step)(own.stride * (uint64_t)step);              \
    if (count) {                                                                                 \
      *low = (Index)((uint64_t)*low + own.first * (uint64_t)step);                               \
      *high = (Index)((uint64_t)*low + (own.count - 1) * (uint64_t)step);                        \
    }                                                                                            \
  }                                                                                              \
  API void __kmpc_dispatch_init_##suffix(CALLER, int32_t schedule, Index low, Index high,        \
                                         Step step, Step chunk) {                                \
    orch_loop_begin((struct loop){(uint64_t)low, (uint64_t)step, ITERATIONS(low, high, step),    \
                                  schedule_of(schedule, chunk)});                                \
  }                                                                                              \
  API int32_t __kmpc_dispatch_next_##suffix(CALLER, int32_t *is_last, Index *low, Index *high,   \
                                            Step *stride) {                                      \
    uint64_t start, end;                                                                         \
    bool last;                                                                                   \
    if (!orch_loop_next(&start, &end, &last))                                                    \
      return 0;                                                                                  \
    *low = (Index)start, *high = (Index)(end - orch_seat.loop.step);                             \
    *is_last = last, *stride = (Step)orch_seat.loop.step;                                        \
    return 1;                                                                                    \
  }

LOOPS(4, int32_t, int32_t)
LOOPS(4u, uint32_t, int32_t)
LOOPS(8, int64_t, int64_t)
LOOPS(8u, uint64_t, int64_t)
