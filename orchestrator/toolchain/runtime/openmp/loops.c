/* Shares out the iterations of a loop whose schedule is not fixed by the compiler. */
#include <stdatomic.h>

#include "team.h"

/* With `nowait`, a thread may be so many loops ahead of the slowest. libomp's number is the same. */
enum { COUNTERS = 7 };

/* Loops take the counters in turn. The last thread to leave a loop hands its counter on. */
static struct counter {
  OWN_LINE _Atomic uint64_t next;
  _Atomic uint64_t turn;
  atomic_int left;
} counters[COUNTERS];

static struct schedule runtime_schedule(void) {
  return orch_seat.controls.schedule.kind ? orch_seat.controls.schedule
                                          : orch_settings.controls.schedule;
}

static bool has_counter(void) {
  return orch_seat.size > 1 && orch_seat.loop.schedule.kind != omp_sched_static;
}

void orch_loop_begin(struct loop loop) {
  if (!loop.schedule.kind)
    loop.schedule = runtime_schedule();
  orch_seat.loop = loop, orch_seat.own_next = 0;
  if (has_counter()) {
    uint64_t number = orch_seat.loops++;
    WAIT_UNTIL(atomic_load(&counters[number % COUNTERS].turn) == number / COUNTERS);
  }
}

/* These two return how many iterations the thread gets, from `at` on. */
static uint64_t take_own(const struct loop *loop, uint64_t *at) {
  uint64_t size = (uint64_t)orch_seat.size, number = (uint64_t)orch_seat.number;
  uint64_t chunk = loop->schedule.chunk, taken = orch_seat.own_next++;
  /* A guided loop comes here only on one thread, which then gets all of it. */
  if (!chunk || loop->schedule.kind >= omp_sched_guided) {
    uint64_t each = loop->count / size, extra = loop->count % size;
    *at = number * each + (number < extra ? number : extra);
    return taken ? 0 : each + (number < extra);
  }
  *at = (taken * size + number) * chunk;
  if (*at >= loop->count)
    return 0;
  return chunk < loop->count - *at ? chunk : loop->count - *at;
}

static uint64_t take_shared(const struct loop *loop, uint64_t *at) {
  struct counter *counter = &counters[(orch_seat.loops - 1) % COUNTERS];
  uint64_t chunk = loop->schedule.chunk ?: 1;
  for (*at = atomic_load(&counter->next); *at < loop->count;) {
    uint64_t rest = loop->count - *at, share = rest / 2 / (uint64_t)orch_seat.size;
    uint64_t count = loop->schedule.kind != omp_sched_dynamic && share > chunk ? share : chunk;
    count = count < rest ? count : rest;
    if (atomic_compare_exchange_weak(&counter->next, at, *at + count))
      return count;
  }
  if (atomic_fetch_add(&counter->left, 1) + 1 == orch_seat.size) {
    counter->next = 0, counter->left = 0;
    atomic_fetch_add(&counter->turn, 1);
  }
  return 0;
}

bool orch_loop_next(uint64_t *start, uint64_t *end, bool *is_last) {
  const struct loop *loop = &orch_seat.loop;
  uint64_t at, count = has_counter() ? take_shared(loop, &at) : take_own(loop, &at);
  if (!count)
    return false;
  *start = loop->first + at * loop->step, *end = *start + count * loop->step;
  *is_last = at + count == loop->count;
  return true;
}

API void omp_set_schedule(omp_sched_t kind, int chunk) {
  /* The top bit asks for chunks in rising order, as all are here. */
  kind = (omp_sched_t)((unsigned)kind & 0x7fffffff);
  if (kind < omp_sched_static || kind > omp_sched_auto)
    orch_refuse("that kind of omp_set_schedule");
  orch_seat.controls.schedule = (struct schedule){kind, chunk > 0 ? (uint64_t)chunk : 0};
}

API void omp_get_schedule(omp_sched_t *kind, int *chunk) {
  struct schedule schedule = runtime_schedule();
  *kind = schedule.kind;
  *chunk = (int)schedule.chunk ?: schedule.kind != omp_sched_static;
}
