/* Reads OpenMP's environment variables. One that would be ignored stops the program at its start. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "team.h"

extern char **environ;

enum { BIND_TO_PRIMARY = 2 };

struct settings orch_settings = {.controls.schedule.kind = omp_sched_static};

/* These ask for what is done anyway. The conductor leaves one core for each thread. */
static const char *const ALREADY_SO[] = {
    "OMP_DYNAMIC=false",   "OMP_NESTED=false",   "OMP_MAX_ACTIVE_LEVELS=1",
    "OMP_PROC_BIND=false", "OMP_PLACES=threads",
};
static const char *const BINDING[] = {
    "OMP_PROC_BIND=true", "OMP_PROC_BIND=close", "OMP_PROC_BIND=spread",
};
static const char *const KINDS[] = {"static", "dynamic", "guided", "auto"};

#define LENGTH(array) (sizeof(array) / sizeof *(array))

void orch_refuse(const char *what) {
  fprintf(stderr, "orch's OpenMP for musl cannot honour %s. Do without it, or use a device with "
                  "glibc, which gets libomp or libgomp.\n", what);
  _exit(1);
}

void orch_check_binding(unsigned policy) {
  if (policy == BIND_TO_PRIMARY)
    orch_refuse("proc_bind(primary)");
}

static bool is_among(const char *text, const char *const *texts, size_t count) {
  while (count--)
    if (!strcasecmp(text, texts[count]))
      return true;
  return false;
}

/* Returns what follows the prefix, or NULL if the text does not start with it. */
static const char *after(const char *text, const char *prefix) {
  return strncasecmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

/* Returns 0 for anything but one positive number. */
static int count_in(const char *text) {
  char *end;
  long count = strtol(text, &end, 10);
  return !*end && count > 0 && count == (int)count ? (int)count : 0;
}

static bool read_schedule(const char *text) {
  struct schedule *schedule = &orch_settings.controls.schedule;
  text = after(text, "monotonic:") ?: after(text, "nonmonotonic:") ?: text;
  for (size_t i = 0; i < LENGTH(KINDS); i++) {
    const char *rest = after(text, KINDS[i]);
    if (rest) {
      schedule->kind = (omp_sched_t)(omp_sched_static + i);
      schedule->chunk = *rest == ',' ? (uint64_t)count_in(rest + 1) : 0;
      return !*rest || schedule->chunk;
    }
  }
  return false;
}

static bool honour(const char *variable) {
  const char *value;
  if ((value = after(variable, "OMP_NUM_THREADS=")))
    return (orch_settings.controls.threads = count_in(value));
  if ((value = after(variable, "OMP_SCHEDULE=")))
    return read_schedule(value);
  if (!strcasecmp(variable, "OMP_WAIT_POLICY=active"))
    return (orch_settings.never_sleeps = true);
  if (is_among(variable, BINDING, LENGTH(BINDING)))
    return (orch_settings.binds = true);
  return is_among(variable, ALREADY_SO, LENGTH(ALREADY_SO));
}

/* Before the program's own constructors, which may have parallel regions. */
__attribute__((constructor(101))) static void read_settings(void) {
  for (char **each = environ; *each; each++) {
    bool is_openmps =
        !strncmp(*each, "OMP_", 4) || !strncmp(*each, "KMP_", 4) || !strncmp(*each, "GOMP_", 5);
    if (is_openmps && !honour(*each))
      orch_refuse(*each);
  }
}
