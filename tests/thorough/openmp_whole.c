/* What only a whole OpenMP runtime has. It prints "right" if all of it works. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(fact) ((fact) ? 0 : (printf("wrong: %s\n", #fact), exit(1), 0))

static int fibonacci(int n) {
  int a, b;
  if (n < 2) return n;
#pragma omp task shared(a)
  a = fibonacci(n - 1);
#pragma omp task shared(b)
  b = fibonacci(n - 2);
#pragma omp taskwait
  return a + b;
}

int main(void) {
  int tasks = 0, chain = 1, in_order = 0, copies = 0, depths = 0;
  omp_nest_lock_t lock;
  omp_init_nest_lock(&lock);
#pragma omp parallel
  {
    int copied = 0;
#pragma omp single copyprivate(copied)
    {
      copied = 7, tasks = fibonacci(12);
#pragma omp task depend(inout : chain)
      chain += 2;
#pragma omp task depend(inout : chain)
      chain *= 5;
    }
#pragma omp for ordered schedule(dynamic)
    for (int i = 0; i < 50; i++) {
#pragma omp ordered
      in_order += in_order == i;
    }
    omp_set_nest_lock(&lock);
    depths += omp_test_nest_lock(&lock), copies += copied;
    omp_unset_nest_lock(&lock), omp_unset_nest_lock(&lock);
  }
  CHECK(tasks == 144);
  CHECK(chain == 15);
  CHECK(in_order == 50);
  CHECK(copies == 2 * 7);
  CHECK(depths == 2 * 2);
  puts("right");
}
