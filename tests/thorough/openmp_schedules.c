/* Who gets which iteration, on two threads with OMP_SCHEDULE=static,3. No clock decides. */
#include <omp.h>
#include <sched.h>
#include <stdio.h>

static void print_owners(void) {
  char owners[13] = {0};
#pragma omp parallel for schedule(runtime)
  for (int i = 0; i < 12; i++) owners[i] = (char)('0' + omp_get_thread_num());
  puts(owners);
}

/* The first loop's iteration ends only once the second's has run, so a barrier would hang it. */
static void overtake(void) {
  int has_run = 0;
#pragma omp parallel
  {
#pragma omp for schedule(dynamic) nowait
    for (int i = 0; i < 1; i++)
      while (!__atomic_load_n(&has_run, __ATOMIC_ACQUIRE)) sched_yield();
#pragma omp for schedule(dynamic) nowait
    for (int i = 0; i < 1; i++) __atomic_store_n(&has_run, 1, __ATOMIC_RELEASE);
  }
  puts("overtaken");
}

int main(void) {
  omp_sched_t kind;
  int chunk;
  print_owners();
  omp_set_schedule(omp_sched_static, 2);
  print_owners();
  omp_set_schedule(omp_sched_guided, 5);
  omp_get_schedule(&kind, &chunk);
  printf("%d %d\n", kind == omp_sched_guided, chunk);
  overtake();
}
