/* Cycles and instructions in user space, where the system hands them out. */
#include "harness.h"

#ifdef __linux__
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

static int leader = -1;

static int open_counter(uint64_t event, int group) {
  struct perf_event_attr counter = {
      .size = sizeof counter,
      .type = PERF_TYPE_HARDWARE,
      .config = event,
      .read_format = PERF_FORMAT_GROUP,
      /* Pinned counters are never multiplexed: they count all the time, or fail to read. */
      .pinned = group < 0,
      .exclude_kernel = 1,
      .exclude_hv = 1,
  };
  return (int)syscall(SYS_perf_event_open, &counter, 0, -1, group, 0);
}

bool counters_open(void) {
  leader = open_counter(PERF_COUNT_HW_CPU_CYCLES, -1);
  return leader >= 0 && open_counter(PERF_COUNT_HW_INSTRUCTIONS, leader) >= 0;
}

bool counters_read(struct counts *counts) {
  uint64_t group[3];
  if (read(leader, group, sizeof group) != sizeof group)
    return false;
  *counts = (struct counts){.cycles = group[1], .instructions = group[2]};
  return true;
}
#else
bool counters_open(void) { return false; }

bool counters_read(struct counts *counts) {
  (void)counts;
  return false;
}
#endif
