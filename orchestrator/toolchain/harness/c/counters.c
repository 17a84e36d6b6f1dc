/* Cycles and instructions in user space, where the system hands them out. */
#define _GNU_SOURCE
#include "../../plugin/marks.h"
#include "harness.h"

#ifdef __linux__
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int leader = -1;

static int open_counter(uint64_t event, int core, int group) {
  struct perf_event_attr counter = {
      .size = sizeof counter,
      .type = PERF_TYPE_HARDWARE,
      .config = event,
      .read_format =
          PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
      .disabled = group < 0,
      /* Pinned counters are never multiplexed: they count all the time, or fail to read. */
      .pinned = group < 0,
      .exclude_kernel = 1,
      .exclude_hv = 1,
  };
  return (int)syscall(SYS_perf_event_open, &counter, 0, core, group, 0);
}

/* Big and little cores have a PMU each. Unless a core is named, Linux may hand out the other's. */
bool counters_open(void) {
  int core = sched_getcpu();
  leader = open_counter(PERF_COUNT_HW_CPU_CYCLES, core, -1);
  if (leader < 0)
    return false;
  /* Some PMUs count cycles alone. The instructions then read as 0. */
  open_counter(PERF_COUNT_HW_INSTRUCTIONS, core, leader);
  return !ioctl(leader, PERF_EVENT_IOC_ENABLE, PERF_IOC_FLAG_GROUP);
}

/* Counts with a gap, as after a move to another core, are worse than none. */
bool counters_read(struct counts *counts) {
  struct {
    uint64_t members, enabled_ns, running_ns, cycles, instructions;
  } group = {0};
  if (read(leader, &group, sizeof group) <= 0 || group.running_ns != group.enabled_ns)
    return false;
  *counts = (struct counts){.cycles = group.cycles, .instructions = group.instructions};
  return true;
}
#else
bool counters_open(void) { return false; }

bool counters_read(struct counts *counts) {
  (void)counts;
  return false;
}
#endif

bool counters_ask_emulator(uint64_t *instructions) {
  uint64_t answer = UINT64_MAX;
#if defined __linux__ && defined __aarch64__
  syscall(SYS_getpid, COUNT_QUESTION, &answer);
#endif
  if (answer != UINT64_MAX)
    *instructions = answer;
  return answer != UINT64_MAX;
}
