/* Puts the device into a state fit for measuring, and watches that it stays so. What differs
 * between boards is in two shell scripts, which the controller uploads. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conductor.h"

#define SCRIPT_TIMEOUT_NS (5000 * MS)
#define COOLING_POLL_NS (1000 * MS)

static struct outcome health;
static char core_text[16], last_flags[32], governor_problem[512];
static uint64_t cooled_ns;
static int governor_hold = -1;
static pid_t governor_keeper;

/* Takes the first of the listed cores that this process may use. Children inherit it. */
static void pin(void) {
  settings.core = -1;
#ifdef __linux__
  for (char *next = (char *)settings.cores; *next && settings.core < 0; next += *next == ',') {
    int core = (int)strtol(next, &next, 10);
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(core, &only);
    if (!sched_setaffinity(0, sizeof only, &only))
      settings.core = core;
  }
#endif
  os_prefer_fast_cores();
  snprintf(core_text, sizeof core_text, "%d", settings.core);
}

/* For the process that calls it. OpenMP then ties each thread to one of these cores, unless the
 * number of threads is the program's own choice. */
void device_give_threads(int threads, bool has_all_cores) {
  char count[16];
  snprintf(count, sizeof count, "%d", threads);
  setenv("ORCH_THREADS", count, 1);
  setenv("OMP_NUM_THREADS", count, 1);
  setenv("OMP_PROC_BIND", settings.core < 0 || has_all_cores ? "false" : "true", 1);
#ifdef __linux__
  int wanted = has_all_cores ? CPU_SETSIZE : threads;
  if (settings.core < 0 || wanted == 1)
    return;
  cpu_set_t own;
  CPU_ZERO(&own);
  CPU_SET(settings.core, &own);
  for (char *next = (char *)settings.like_cores; *next && CPU_COUNT(&own) < wanted;) {
    int core = (int)strtol(next, &next, 10);
    CPU_SET(core, &own);
    next += *next == ',';
  }
  sched_setaffinity(0, sizeof own, &own);
#endif
}

/* Those that the calling process is pinned to, or 0 if it is not. */
int device_count_cores(void) {
#ifdef __linux__
  cpu_set_t own;
  if (settings.core >= 0 && !sched_getaffinity(0, sizeof own, &own))
    return CPU_COUNT(&own);
#endif
  return 0;
}

static void release_governor(void) {
  close(governor_hold);
  for (int i = 0; i < 500 && !waitpid(governor_keeper, NULL, WNOHANG); i++)
    usleep(10000);
}

/* The script puts the old governor back when its input ends, which happens however the conductor
 * dies. It holds the lock until then, so that the next run cannot take ours for the original. */
static void hold_governor(char *problem, size_t size) {
  int input[2], output[2];
  if (pipe(input) || pipe(output) || (governor_keeper = fork()) < 0)
    give_up("cannot start", "the governor's script");
  if (governor_keeper == 0) {
    setsid();
    lock_share_with_child();
    dup2(input[0], STDIN_FILENO);
    dup2(output[1], STDOUT_FILENO);
    dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    close(input[1]);
    execl("/bin/sh", "sh", settings.governor_script, settings.governor, core_text, (char *)NULL);
    _exit(127);
  }
  strays_spare(GOVERNOR_KEEPER, governor_keeper);
  close(input[0]);
  close(output[1]);
  fcntl(governor_hold = input[1], F_SETFD, FD_CLOEXEC);
  atexit(release_governor);
  snprintf(problem, size, "its script did not answer");
  for (uint64_t start = os_now_ns(); os_now_ns() - start < SCRIPT_TIMEOUT_NS;)
    if (link_wait(output[0], SCRIPT_TIMEOUT_NS)) {
      ssize_t length = read(output[0], problem, size - 1);
      if (length > 0)
        problem[length - 1] = 0;
      break;
    }
  close(output[0]);
}

/* A governor such as ondemand raises the clock only after a stretch of load. */
static void warm_up(void) {
  for (uint64_t start = os_now_ns(); os_now_ns() - start < settings.warmup_ns;) {
  }
}

/* macOS vets a new executable at its first launch. That is the check, and the cores idle in it. */
void device_warm_after_checks(void) {
#ifdef __APPLE__
  warm_up();
#endif
}

void device_prepare(void) {
  pin();
  if (*settings.governor)
    hold_governor(governor_problem, sizeof governor_problem);
}

/* The device has been idle: its clock has dropped, and what befell it meanwhile spoils nothing. */
void device_begin_batch(void) {
  *last_flags = 0;
  cooled_ns = 0;
  event_begin("started");
  event_text("token", settings.token);
  event_number("core", settings.core);
  event_text("governor_problem", governor_problem);
  event_end();
  link_flush();
  warm_up();
}

/* The script prints lines of key=value. A key that is absent gives an empty text. */
static void copy_reading(const char *key, char *value, size_t size) {
  const char *found = strstr(health.chatter, key);
  found = found ? found + strlen(key) : "";
  snprintf(value, size, "%.*s", (int)strcspn(found, "\n"), found);
}

static void read_health(void) {
  char *words[] = {"/bin/sh", (char *)settings.health_script, core_text, last_flags, NULL};
  run_process((struct task){.words = words}, SCRIPT_TIMEOUT_NS, &health);
  copy_reading("throttle_flags=", last_flags, sizeof last_flags);
}

/* The wait is bounded for the whole batch, not for each series. */
void device_wait_until_cool(void) {
  uint64_t start = os_now_ns();
  bool paused = false;
  while (settings.max_temp_mc && cooled_ns + (os_now_ns() - start) < settings.wait_ns) {
    char temp_mc[16];
    read_health();
    copy_reading("temp_mc=", temp_mc, sizeof temp_mc);
    if (!*temp_mc || strtol(temp_mc, NULL, 10) < settings.max_temp_mc)
      break;
    link_tell("cooling", health.chatter);
    link_sleep(COOLING_POLL_NS);
    paused = true;
  }
  if (paused) {
    cooled_ns += os_now_ns() - start;
    warm_up();
  }
}

/* Takes a reading. Returns what spoils the work around it, or NULL. */
const char *device_trouble(void) {
  static char spoiled[64];
  read_health();
  copy_reading("spoiled=", spoiled, sizeof spoiled);
  return *spoiled ? spoiled : NULL;
}

/* The same, and reports it as taken before `round`. */
const char *device_check_health(int round) {
  const char *spoiled = device_trouble();
  event_begin("health");
  event_number("round", round);
  event_text("readings", health.chatter);
  event_end();
  return spoiled;
}
