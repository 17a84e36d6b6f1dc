/* A small OpenMP runtime. team.c has the threads; llvm.c and gnu.c are what compilers call. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Weak, so that code with stand-ins of its own still links. */
#define API __attribute__((weak))
#define HIDDEN __attribute__((visibility("hidden")))

/* A loop whose iterations are handed out on demand. They count from 0. */
struct loop {
  uint64_t first, step, count, chunk;
  bool is_guided;
};

/* A thread's place in the innermost parallel region. */
struct seat {
  int number, size, level, asked_for;
  bool is_in_team; /* in this region, or in one around it */
  unsigned loops, singles;
  struct loop loop;
  uint64_t own_next; /* of a loop that it runs alone */
};
HIDDEN extern __thread struct seat orch_seat;

/* With 0 threads, as many as OMP_NUM_THREADS says. A region inside another gets one. */
HIDDEN void orch_fork(void (*work)(void *), void *data, int threads);
HIDDEN void orch_enter_alone(struct seat *outer);
HIDDEN void orch_barrier(void);
HIDDEN void orch_lock(int *lock);
HIDDEN void orch_unlock(int *lock);
/* Whether this thread is the first to reach this construct. */
HIDDEN bool orch_single(void);
HIDDEN void orch_loop_begin(struct loop loop);
/* The values of the next chunk's first iteration, and of the one after its last. */
HIDDEN bool orch_loop_next(uint64_t *start, uint64_t *end, bool *is_last);
