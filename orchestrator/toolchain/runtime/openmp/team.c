/* The threads. As in libomp and libgomp they spin between regions, and sleep only when idle. */
#define _GNU_SOURCE
#include "team.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../os.h"
#include "../include/omp.h"

enum { MAX_THREADS = 1024, SPINS = 2000, IDLE_NS = 200000000, NAP_US = 100, STACK_BYTES = 8 << 20 };

#define OWN_LINE _Alignas(128)

__thread struct seat orch_seat = {.size = 1};

static struct { OWN_LINE atomic_uint orders; } workers[MAX_THREADS];
static OWN_LINE struct {
  void (*work)(void *);
  void *data;
  int size;
} region;
static OWN_LINE atomic_uint still_working;
static OWN_LINE atomic_uint arrived;
static OWN_LINE atomic_uint barriers;
static OWN_LINE atomic_uint singles;
/* Loops take turns, so that one counter can be reset while the other is in use. */
static struct { OWN_LINE _Atomic uint64_t value; } next[2];
static OWN_LINE int in_use;
static int hired = 1, wanted;

static void idle(unsigned *spins, uint64_t *since) {
  if (*spins < SPINS) {
    ++*spins;
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  } else if (os_now_ns() - (*since = *since ?: os_now_ns()) < IDLE_NS) {
    sched_yield();
  } else {
    usleep(NAP_US);
  }
}

#define WAIT_UNTIL(condition)            \
  do {                                   \
    unsigned spins = 0;                  \
    for (uint64_t since = 0; !(condition);) \
      idle(&spins, &since);              \
  } while (0)

#ifdef __linux__
static cpu_set_t cores;

static int count_cores(void) {
  if (!CPU_COUNT(&cores))
    sched_getaffinity(0, sizeof cores, &cores);
  return CPU_COUNT(&cores) ?: 1;
}

/* The conductor has left the process as many like cores as it has threads. */
static void take_core(int number) {
  const char *bind = getenv("OMP_PROC_BIND");
  number %= count_cores();
  for (int core = 0; bind && strcmp(bind, "false") && core < CPU_SETSIZE; core++)
    if (CPU_ISSET(core, &cores) && !number--) {
      cpu_set_t own;
      CPU_ZERO(&own);
      CPU_SET(core, &own);
      sched_setaffinity(0, sizeof own, &own);
    }
}
#else
static int count_cores(void) { return (int)sysconf(_SC_NPROCESSORS_ONLN); }

static void take_core(int number) {
  (void)number;
  os_prefer_fast_cores();
}
#endif

static void take_part(int number) {
  orch_seat = (struct seat){.number = number, .size = region.size, .level = 1, .is_in_team = true};
  region.work(region.data);
}

static void *serve(void *argument) {
  int number = (int)(intptr_t)argument;
  take_core(number);
  for (unsigned done = 0;; done++) {
    WAIT_UNTIL(atomic_load(&workers[number].orders) != done);
    take_part(number);
    atomic_fetch_sub(&still_working, 1);
  }
}

static void forget_workers(void) {
  memset(workers, 0, (size_t)hired * sizeof *workers);
  hired = 1;
}

/* A new thread starts with its maker's cores, so the first takes its own only afterwards. */
static void hire(int size) {
  count_cores();
  if (hired == 1)
    pthread_atfork(NULL, NULL, forget_workers);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  for (pthread_t thread; hired < size; hired++)
    if (pthread_create(&thread, &attributes, serve, (void *)(intptr_t)hired)) {
      fputs("OpenMP: cannot start a thread\n", stderr);
      abort();
    }
  pthread_attr_destroy(&attributes);
  take_core(0);
}

void orch_enter_alone(struct seat *outer) {
  orch_seat.asked_for = 0;
  *outer = orch_seat;
  orch_seat = (struct seat){.size = 1, .level = outer->level + 1, .is_in_team = outer->is_in_team};
}

void orch_fork(void (*work)(void *), void *data, int threads) {
  struct seat outer;
  int size = threads > 0 ? threads : omp_get_max_threads();
  orch_enter_alone(&outer);
  if (size == 1 || __atomic_exchange_n(&in_use, 1, __ATOMIC_ACQUIRE)) {
    work(data);
  } else {
    region.work = work, region.data = data, region.size = size < MAX_THREADS ? size : MAX_THREADS;
    if (hired < region.size)
      hire(region.size);
    singles = 0, next[0].value = next[1].value = 0, still_working = (unsigned)region.size - 1;
    for (int number = 1; number < region.size; number++)
      atomic_fetch_add(&workers[number].orders, 1);
    take_part(0);
    WAIT_UNTIL(!atomic_load(&still_working));
    orch_unlock(&in_use);
  }
  orch_seat = outer;
}

void orch_barrier(void) {
  if (orch_seat.size == 1)
    return;
  unsigned passed = atomic_load(&barriers);
  if (atomic_fetch_add(&arrived, 1) + 1 == (unsigned)orch_seat.size) {
    atomic_store(&arrived, 0);
    atomic_fetch_add(&barriers, 1);
  }
  WAIT_UNTIL(atomic_load(&barriers) != passed);
}

static bool try_lock(int *lock) {
  return !__atomic_load_n(lock, __ATOMIC_RELAXED) && !__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE);
}

void orch_lock(int *lock) { WAIT_UNTIL(try_lock(lock)); }

void orch_unlock(int *lock) { __atomic_store_n(lock, 0, __ATOMIC_RELEASE); }

bool orch_single(void) {
  unsigned before = orch_seat.singles++;
  return orch_seat.size == 1 || atomic_compare_exchange_strong(&singles, &before, before + 1);
}

void orch_loop_begin(struct loop loop) {
  loop.chunk = loop.chunk ?: 1;
  orch_seat.loop = loop, orch_seat.own_next = 0;
  if (orch_seat.loops++)
    orch_barrier();
  if (orch_seat.size > 1 && !orch_seat.number)
    atomic_store(&next[(orch_seat.loops + 1) % 2].value, 0);
}

bool orch_loop_next(uint64_t *start, uint64_t *end, bool *is_last) {
  const struct loop *loop = &orch_seat.loop;
  _Atomic uint64_t *shared = &next[orch_seat.loops % 2].value;
  bool is_alone = orch_seat.size == 1;
  uint64_t at = is_alone ? orch_seat.own_next : atomic_load(shared), count;
  do {
    if (at >= loop->count)
      return false;
    uint64_t left = loop->count - at, share = left / 2 / (uint64_t)orch_seat.size;
    count = loop->is_guided && share > loop->chunk ? share : loop->chunk;
    count = count < left ? count : left;
  } while (!is_alone && !atomic_compare_exchange_weak(shared, &at, at + count));
  orch_seat.own_next = at + count;
  *start = loop->first + at * loop->step, *end = *start + count * loop->step;
  *is_last = at + count == loop->count;
  return true;
}

API int omp_get_max_threads(void) {
  if (!wanted) {
    const char *asked = getenv("OMP_NUM_THREADS");
    wanted = asked && atoi(asked) > 0 ? atoi(asked) : count_cores();
  }
  return wanted;
}

API int omp_get_thread_num(void) { return orch_seat.number; }
API int omp_get_num_threads(void) { return orch_seat.size; }
API int omp_get_num_procs(void) { return count_cores(); }
API int omp_in_parallel(void) { return orch_seat.is_in_team; }
API int omp_get_level(void) { return orch_seat.level; }
API int omp_get_dynamic(void) { return 0; }
API void omp_set_num_threads(int threads) { wanted = threads > 0 ? threads : 1; }
API void omp_set_dynamic(int allowed) { (void)allowed; }
API double omp_get_wtime(void) { return 1e-9 * (double)os_now_ns(); }
API double omp_get_wtick(void) { return 1e-9; }
API void omp_init_lock(omp_lock_t *lock) { lock->_held = 0; }
API void omp_destroy_lock(omp_lock_t *lock) { (void)lock; }
API void omp_set_lock(omp_lock_t *lock) { orch_lock(&lock->_held); }
API void omp_unset_lock(omp_lock_t *lock) { orch_unlock(&lock->_held); }
API int omp_test_lock(omp_lock_t *lock) { return try_lock(&lock->_held); }
