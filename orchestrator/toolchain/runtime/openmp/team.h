/* A small OpenMP runtime, for musl. It does as libomp does, or refuses by name.
 *
 * team.c has the threads, loops.c shares out iterations and settings.c reads the environment.
 * llvm.c and gnu.c are what compilers call. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "../include/omp.h"

/* Weak, so that code with stand-ins of its own still links. */
#define API __attribute__((weak))
#define HIDDEN __attribute__((visibility("hidden")))
#define OWN_LINE _Alignas(128)

struct schedule {
  omp_sched_t kind; /* 0 for that of `schedule(runtime)` */
  uint64_t chunk;   /* 0 for the kind's default */
};

/* A loop whose iterations are handed out on demand. They count from 0. */
struct loop {
  uint64_t first, step, count;
  struct schedule schedule;
};

/* What a program may set. A region's threads inherit it. Zeros stand for the environment's. */
struct controls {
  int threads;
  struct schedule schedule;
};

/* A thread's place in the innermost parallel region. */
struct seat {
  int number, size, level, asked_for;
  bool is_in_team; /* in this region, or in one around it */
  struct controls controls;
  unsigned singles;
  uint64_t loops; /* that teams have shared through a counter, since the process began */
  struct loop loop;
  uint64_t own_next; /* of a loop that needs no shared counter */
};
HIDDEN extern __thread struct seat orch_seat;

struct settings {
  struct controls controls;
  bool binds, never_sleeps;
};
HIDDEN extern struct settings orch_settings;

/* Ends the process with a message that names what was asked for. */
HIDDEN _Noreturn void orch_refuse(const char *what);
HIDDEN void orch_check_binding(unsigned policy);

HIDDEN void orch_idle(unsigned *spins, uint64_t *since_ns);
#define WAIT_UNTIL(condition)                  \
  do {                                         \
    unsigned spins = 0;                        \
    for (uint64_t since_ns = 0; !(condition);) \
      orch_idle(&spins, &since_ns);            \
  } while (0)

/* With 0 threads, as many as OMP_NUM_THREADS says. As in libomp, a region in a team gets one. */
HIDDEN void orch_fork(void (*work)(void *), void *data, int threads);
HIDDEN void orch_enter_alone(struct seat *outer);
HIDDEN void orch_barrier(void);
HIDDEN void orch_lock(int *lock);
HIDDEN void orch_unlock(int *lock);
/* Whether this thread is the first to reach this construct. */
HIDDEN bool orch_single(void);
HIDDEN void orch_loop_begin(struct loop loop);
/* The values of the next chunk's first iteration, and of the one after its last. Each thread
 * calls it until it returns false. */
HIDDEN bool orch_loop_next(uint64_t *start, uint64_t *end, bool *is_last);
