/* Runs a compiled model's steps in order. steps.h is written by engines/mlir/program.py. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "../../../toolchain/runtime/os.h"
#include "driver.h"

/* libomp has these too. With one thread they are not called, and no runtime is linked. */
void GOMP_parallel(void (*work)(void *), void *data, unsigned threads, unsigned flags);
void GOMP_barrier(void);
int omp_get_thread_num(void);

enum { ALIGNMENT = 64, MOST_RANK = 12 };

/* Every shape is static, so a step reads only the address of a memref's descriptor. */
struct memref {
  const char *allocated, *aligned;
  int64_t rest[1 + 2 * MOST_RANK];
};
#define AT(address) (&(struct memref){.aligned = (const char *)(address)})

static const struct tensor *in, *out;
static char *arena, *packed, *scratch, *files[2];
static size_t scratch_used, file_bytes[2];
static int threads;

/* A step's own temporaries. They end with it, so all steps use the same warm memory. */
void *orch_scratch(size_t bytes) {
  char *start = scratch + scratch_used;
  scratch_used += (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  return start;
}

struct steps {
  long group, filter, tap, channel;
};

/* Into panels of (tap, channel, lane). The last panel of a group overlaps its neighbour. */
static inline __attribute__((always_inline, unused)) void
pack(char *to, const char *from, long groups, long filters, long lanes, long taps, long channels,
     struct steps step) {
  float *restrict next = (float *)to;
  for (long group = 0; group < groups; group++)
    for (long start = 0; start < filters; start += lanes) {
      long first = start < filters - lanes ? start : filters - lanes;
      const float *restrict panel = (const float *)from + group * step.group + first * step.filter;
      for (long tap = 0; tap < taps; tap++)
        for (long channel = 0; channel < channels; channel++)
          for (long lane = 0; lane < lanes; lane++)
            *next++ = panel[tap * step.tap + channel * step.channel + lane * step.filter];
    }
}

/* Or the weights would count twice in the peak of memory: as they came, and packed. */
static __attribute__((unused)) void forget_files(void) {
  for (int i = 0; i < 2; i++)
    if (files[i])
      madvise(files[i], file_bytes[i], MADV_DONTNEED);
}

/* Zeroes all of some images but what lies inside their border, which their maker writes. */
static __attribute__((unused)) void clear_border(char *start, long images, long height, long width,
                                                 long pixel, long top, long left, long bottom,
                                                 long right) {
  for (long row = 0; row < images * height; row++, start += width * pixel) {
    if (row % height < top || row % height >= height - bottom) {
      memset(start, 0, (size_t)(width * pixel));
    } else {
      memset(start, 0, (size_t)(left * pixel));
      memset(start + (width - right) * pixel, 0, (size_t)(right * pixel));
    }
  }
}

static void meet(void) {
  if (IS_TEAM)
    GOMP_barrier();
}

static void end_step(long thread, uint64_t *end_ns) {
  meet();
  if (!thread)
    *end_ns = os_now_ns(), scratch_used = 0;
}

#include "steps.h"

const int engine_steps = STEPS;

/* libomp's destructor removes the file that it keeps in /dev/shm. */
void engine_exit(int status) { exit(status); }

void engine_load(const struct tensor *inputs, const struct tensor *outputs, int count) {
  in = inputs, out = outputs, threads = count;
  arena = map_memory(ARENA_BYTES), packed = map_memory(PACKED_BYTES);
  scratch = map_memory(SCRATCH_BYTES);
  load_weights();
}

static void take_part(void *ends_ns) { run_steps(omp_get_thread_num(), ends_ns); }

void engine_run(uint64_t *ends_ns) {
  if (IS_TEAM)
    GOMP_parallel(take_part, ends_ns, (unsigned)threads, 0);
  else
    run_steps(0, ends_ns);
}
