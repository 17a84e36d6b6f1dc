/* The parts of the harness, in the order that main.c uses them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "case.h"

/* files.c */
struct bytes {
  const char *start;
  size_t size;
};
_Noreturn void files_fail(const char *what, const char *subject);
void *map_pages(size_t size);
void look_for_data_beside(const char *executable);
struct bytes read_data(const char *name);
void write_data(const char *name, const char *start, size_t size);

/* Why the kernel's answer is wrong. `subject` numbers an output for a mismatch, else a region. */
struct fault {
  const char *kind;
  int subject;
  size_t index, count;
  double got, expected;
};

/* buffers.c */
char *const *buffers_create(void);
void buffers_align_heap(void);
void buffers_poison_outputs(int byte);
bool buffers_need_restoring(void);
void buffers_restore(void);
bool buffers_are_ordinary(void);
bool buffers_are_intact(struct fault *fault);

/* check.c */
size_t dtype_size(enum dtype dtype);
double dtype_element(enum dtype dtype, const void *data, size_t index);
void check_load_expected(const char *dump);
void check_dump(const void *const *outputs, const char *dump);
bool check_outputs(const void *const *outputs, struct fault *fault);

/* counters.c */
struct counts {
  uint64_t cycles, instructions;
};
bool counters_open(void);
bool counters_read(struct counts *counts);

/* timing.c */
enum { MAX_BATCHES = 20 };
struct timing {
  uint64_t clock_step_ns, calls, calls_per_restore, batch_ns[MAX_BATCHES];
  int batches;
  bool counted;
  struct counts counts;
};
void time_adaptively(char *const *regions, uint64_t first_call_ns, struct timing *timing);
void time_fixed(char *const *regions, uint64_t warmup_calls, uint64_t calls, struct timing *timing);
