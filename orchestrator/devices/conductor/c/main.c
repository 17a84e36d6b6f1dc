/* The conductor runs a whole visit on the device, so that no round waits for the network.
 *
 *   conductor KEY=VALUE... -- LAUNCHER... 3<PLAN
 *
 * The plan has one directive a line, and is written by ../plan.py:
 *
 *   once WORD...            run this once, before the rounds
 *   timed PARTNER WORD...   check this harness, then launch it in every round
 *   scratch FILE            remove this file when the series is over
 *   series TIMEOUT_MS BUDGET_MS MIN_ROUNDS MAX_ROUNDS SEED    run the entries listed so far
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "conductor.h"

enum { PLAN_FILE = 3 };

struct settings settings;

static char **scratch;
static int scratch_count;

static void *grow(void *block, size_t size) {
  if (!(block = realloc(block, size)))
    give_up("cannot allocate", "the plan");
  return block;
}

static const char *setting(char **words, const char *key) {
  size_t length = strlen(key);
  for (; *words && strcmp(*words, "--"); words++)
    if (!strncmp(*words, key, length) && (*words)[length] == '=')
      return *words + length + 1;
  return "";
}

static uint64_t number(const char *text) { return text ? strtoull(text, NULL, 10) : 0; }

static void read_settings(char **words) {
  settings = (struct settings){
      .controller = setting(words, "controller"),
      .token = setting(words, "token"),
      .holder = setting(words, "holder"),
      .lock = setting(words, "lock"),
      .build_lock = setting(words, "build_lock"),
      .cores = setting(words, "cores"),
      .governor = setting(words, "governor"),
      .governor_script = setting(words, "governor_script"),
      .health_script = setting(words, "health_script"),
      .wait_ns = number(setting(words, "wait_ms")) * MS,
      .lifeline_ns = number(setting(words, "lifeline_ms")) * MS,
      .warmup_ns = number(setting(words, "warmup_ms")) * MS,
      .max_temp_mc = (long)number(setting(words, "max_temp_mc")),
  };
  while (*words && strcmp(*words++, "--")) {
  }
  settings.launcher = words;
}

static char *read_plan(void) {
  enum { CHUNK = 1 << 16 };
  char *plan = NULL;
  for (size_t size = 0;;) {
    plan = grow(plan, size + CHUNK + 1);
    ssize_t more = read(PLAN_FILE, plan + size, CHUNK);
    if (more < 0 && errno != EINTR)
      give_up("cannot read", "the plan");
    plan[size += more > 0 ? (size_t)more : 0] = 0;
    if (more == 0) {
      close(PLAN_FILE);
      return plan;
    }
  }
}

static void remove_scratch(void) {
  while (scratch_count)
    unlink(scratch[--scratch_count]);
}

static void add_entry(struct series *series, bool timed, char *line) {
  struct entry entry = {.timed = timed, .partner = -1};
  if (timed)
    entry.partner = (int)strtol(strsep(&line, " "), NULL, 10);
  for (int i = 0; line && i < MAX_WORDS - 1; i++)
    entry.words[i] = strsep(&line, " ");
  series->entries = grow(series->entries, ((size_t)series->entry_count + 1) * sizeof entry);
  series->entries[series->entry_count++] = entry;
}

static void follow(char *plan) {
  struct series series = {0};
  for (char *line; (line = strsep(&plan, "\n"));) {
    const char *directive = strsep(&line, " ");
    if (!strcmp(directive, "once") || !strcmp(directive, "timed")) {
      add_entry(&series, !strcmp(directive, "timed"), line);
    } else if (!strcmp(directive, "scratch")) {
      scratch = grow(scratch, ((size_t)scratch_count + 1) * sizeof *scratch);
      scratch[scratch_count++] = line;
    } else if (!strcmp(directive, "series")) {
      series.timeout_ns = number(strsep(&line, " ")) * MS;
      series.budget_ns = number(strsep(&line, " ")) * MS;
      series.min_rounds = (int)number(strsep(&line, " "));
      series.max_rounds = (int)number(strsep(&line, " "));
      series.seed = number(strsep(&line, " "));
      run_series(&series);
      remove_scratch();
      series.entry_count = 0;
    }
  }
}

int main(int count, char **words) {
  (void)count;
  read_settings(words + 1);
  link_open();
  char *plan = read_plan();
  if (!lock_take())
    return 1;
  device_prepare();
  atexit(remove_scratch);
  atexit(kill_running_process);
  follow(plan);
  return 0;
}
