/* Runs the loops. An emulator finds `directory` by its first bytes, and calls what it lists. */
#define _GNU_SOURCE
#include "loops.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

long trips;
float grid[COLUMNS + 2][COLUMNS + 2], other[COLUMNS + 2][COLUMNS + 2];
double wide[ROOM];
short narrow[ROOM];
int whole[ROOM];
static float a[ROOM], b[ROOM], c[ROOM];
static int order[ROOM];
static unsigned char bytes[ROOM];

/* NAMES is a list of the loops, with commas. */
loop NAMES;
static loop *const loops[] = {NAMES};

static void fill_arrays(void) {
  for (int i = 0; i < ROOM; i++) {
    a[i] = c[i] = 1 + i % 5;
    b[i] = i % 7 - 2.5f;
    order[i] = i == N ? 3 : (i * 37 + 11) % N;
    bytes[i] = i == N ? 0 : 1 + i % 200;
  }
}

static long call(long number) {
  trips = 0;
  loops[number](a, b, c, order, bytes, N);
  return trips;
}

const volatile struct {
  char mark[16];
  void (*fill)(void);
  long (*call)(long);
} directory = {"loops directory", fill_arrays, call};

#if defined(__x86_64__) && defined(__linux__)
/* Unicorn has no AVX, so on an x86-64 CPU the trap flag stops after each instruction instead. */
#define CODE_BYTES (1 << 20)
static int visits[CODE_BYTES];

static void count_visit(int signal, siginfo_t *info, void *context) {
  (void)signal, (void)info;
  visits[((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] % CODE_BYTES]++;
}

__attribute__((noinline)) static void toggle_stepping(void) {
  __asm__ volatile("pushfq; xorq $0x100, (%%rsp); popfq" ::: "memory", "cc");
}

int main(void) {
  sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = count_visit, .sa_flags = SA_SIGINFO}, 0);
  for (unsigned number = 0; number < sizeof loops / sizeof *loops; number++) {
    directory.fill();
    memset(visits, 0, sizeof visits);
    toggle_stepping();
    directory.call(number);
    toggle_stepping();
    int most = 0;
    for (int at = 0; at < CODE_BYTES; at++) most = visits[at] > most ? visits[at] : most;
    printf("%d\n", most);
  }
}
#else
int main(void) { return !directory.mark[0]; }
#endif
