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

enum { MAX_THREADS = 1024, STACK_BYTES = 8 << 20 };
/* A thread that waits spins, then also offers its core, and after libomp's block time it naps. */
enum { SPINS_A_LOOK = 256, YIELD_NS = 1000000, IDLE_NS = 200000000, NAP_US = 100 };

__thread struct seat orch_seat = {.size = 1};

static struct { OWN_LINE atomic_uint orders; } workers[MAX_THREADS];
static OWN_LINE struct {
  void (*work)(void *);
  void *data;
  int size, level;
  struct controls controls;
  uint64_t loops;
} region;
static OWN_LINE atomic_uint still_working;
static OWN_LINE atomic_uint arrived;
static OWN_LINE atomic_uint barriers;
static OWN_LINE atomic_uint singles;
static OWN_LINE int in_use;
static int hired = 1;
static bool is_crowded;

static void pause_briefly(void) {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  /* `yield` does nothing on most cores, and this takes about as long as x86's pause. */
  __asm__ volatile("isb");
#endif
}

void orch_idle(unsigned *spins, uint64_t *since_ns) {
  if (!is_crowded && ++*spins < SPINS_A_LOOK) {
    pause_briefly();
    return;
  }
  uint64_t now_ns = os_now_ns();
  *since_ns = *since_ns ?: now_ns;
  if (now_ns - *since_ns >= IDLE_NS && !orch_settings.never_sleeps) {
    usleep(NAP_US);
    return;
  }
  if (is_crowded || now_ns - *since_ns >= YIELD_NS)
    sched_yield();
  *spins = 0;
}

#ifdef __linux__
static cpu_set_t cores;

static int count_cores(void) {
  if (!CPU_COUNT(&cores))
    sched_getaffinity(0, sizeof cores, &cores);
  return CPU_COUNT(&cores) ?: 1;
}

/* The conductor has left the process as many like cores as it has threads. */
static void take_core(int number) {
  number %= count_cores();
  for (int core = 0; orch_settings.binds && core < CPU_SETSIZE; core++)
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
  orch_seat = (struct seat){.number = number, .size = region.size, .level = region.level,
                            .is_in_team = true, .controls = region.controls, .loops = region.loops};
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
  is_crowded = size > count_cores();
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
  orch_seat = (struct seat){.size = 1, .level = outer->level + 1, .is_in_team = outer->is_in_team,
                            .controls = outer->controls};
}

static void lead_team(void (*work)(void *), void *data, int size) {
  if (size > MAX_THREADS)
    orch_refuse("a team of over 1024 threads");
  if (__atomic_exchange_n(&in_use, 1, __ATOMIC_ACQUIRE))
    orch_refuse("parallel regions that two of the program's own threads run at once");
  region.work = work, region.data = data, region.size = size;
  region.level = orch_seat.level, region.controls = orch_seat.controls;
  if (hired < size)
    hire(size);
  singles = 0, still_working = (unsigned)size - 1;
  for (int number = 1; number < size; number++)
    atomic_fetch_add(&workers[number].orders, 1);
  take_part(0);
  WAIT_UNTIL(!atomic_load(&still_working));
  region.loops = orch_seat.loops;
  orch_unlock(&in_use);
}

void orch_fork(void (*work)(void *), void *data, int threads) {
  struct seat outer;
  int size = threads > 0 ? threads : omp_get_max_threads();
  orch_enter_alone(&outer);
  if (size == 1 || outer.is_in_team)
    work(data);
  else
    lead_team(work, data, size);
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

API int omp_get_max_threads(void) {
  return orch_seat.controls.threads ?: orch_settings.controls.threads ?: count_cores();
}

API void omp_set_dynamic(int allowed) {
  if (allowed)
    orch_refuse("omp_set_dynamic(1)");
}

API int omp_get_thread_num(void) { return orch_seat.number; }
API int omp_get_num_threads(void) { return orch_seat.size; }
API int omp_get_num_procs(void) { return count_cores(); }
API int omp_in_parallel(void) { return orch_seat.is_in_team; }
API int omp_get_level(void) { return orch_seat.level; }
API int omp_get_dynamic(void) { return 0; }
API void omp_set_num_threads(int threads) { orch_seat.controls.threads = threads > 0 ? threads : 1; }
API double omp_get_wtime(void) { return 1e-9 * (double)os_now_ns(); }
API double omp_get_wtick(void) { return 1e-9; }

/* A lock takes only the first four bytes, which are all that stored objects may have given it. */
API void omp_init_lock(omp_lock_t *lock) { *(int *)lock = 0; }
API void omp_destroy_lock(omp_lock_t *lock) { (void)lock; }
API void omp_set_lock(omp_lock_t *lock) { orch_lock((int *)lock); }
API void omp_unset_lock(omp_lock_t *lock) { orch_unlock((int *)lock); }
API int omp_test_lock(omp_lock_t *lock) { return try_lock((int *)lock); }
