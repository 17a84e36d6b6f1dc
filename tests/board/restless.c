/* Doubles a vector. Files in the work folder make it wait, or take all the memory there is. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static int asked(const char *file) { return !access(file, F_OK); }

static void note_cores(void) {
  cpu_set_t allowed;
  int file = open("cores", O_WRONLY | O_CREAT | O_APPEND, 0644);
  sched_getaffinity(0, sizeof allowed, &allowed);
  for (int core = 0; core < CPU_SETSIZE; core++)
    if (CPU_ISSET(core, &allowed))
      dprintf(file, "%d\n", core);
  close(file);
}

static void misbehave(void) {
  if (asked("hold"))
    close(creat("held", 0644));
  while (asked("hold"))
    usleep(100000);
  while (asked("devour"))
    mmap(NULL, 16 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_POPULATE, -1, 0);
}

void restless(float *a, float *c) {
  static int calls;
  if (!calls++) {
    note_cores();
    misbehave();
  }
  for (long i = 0; i < N; i++)
    c[i] = 2 * a[i];
}
