/* One series: check every entry, then launch them all in shuffled rounds until the intervals are
 * tight or the budget is spent. An entry that fails drops out, and the others go on. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "conductor.h"

#define HEALTH_EVERY_NS (500 * MS)

enum {
  CHECK_ROUND = -1,
  /* Looking only now and then keeps a lucky streak from ending the sampling. */
  ROUNDS_BETWEEN_LOOKS = 20,
  /* Spoiled rounds are taken again, for up to this many budgets in all. */
  RETAKE_BUDGETS = 3,
  /* Past this many budgets, not even the least number of rounds is waited for. */
  HARD_LIMIT_BUDGETS = 100,
};

struct tally {
  int rounds, clean_rounds;
  uint64_t spent_ns, clean_ns;
};

/* Returns whether its record calls it spoiled. */
static bool launch(struct series *series, int index, int round, int slot) {
  struct entry *entry = &series->entries[index];
  int launcher_words = 0, count = 0;
  while (settings.launcher[launcher_words])
    launcher_words++;
  char token[128], *words[launcher_words + MAX_WORDS + 4];
  snprintf(token, sizeof token, "%s.%d.%d", settings.token, index, round);
  for (char **word = settings.launcher; *word; word++)
    words[count++] = *word;
  for (char **word = entry->words; *word; word++)
    words[count++] = *word;
  if (entry->timed) {
    words[count++] = "--token";
    words[count++] = token;
    if (round == CHECK_ROUND)
      words[count++] = "--check";
  }
  words[count] = NULL;

  struct outcome outcome;
  run_process(words, series->timeout_ns, &outcome);
  entry->failed = strcmp(outcome.ending, "exited") || outcome.code || !*outcome.record;
  if (round != CHECK_ROUND)
    entry->failed |= !(entry->call_ns[slot] = call_ns_of(outcome.record));
  event_begin("launch");
  event_number("entry", index);
  event_number("round", round);
  event_text("ending", outcome.ending);
  event_number("code", outcome.code);
  event_text("record", outcome.record);
  event_text("chatter", outcome.chatter);
  event_end();
  link_flush_if_due();
  return !entry->failed && strstr(outcome.record, "\"spoiled\":\"");
}

static int list_live(const struct series *series, int *live) {
  int count = 0;
  for (int i = 0; i < series->entry_count; i++)
    if (series->entries[i].timed && !series->entries[i].failed)
      live[count++] = i;
  return count;
}

static bool all_tight(const struct series *series, int rounds) {
  for (int i = 0; i < series->entry_count; i++) {
    const struct entry *entry = &series->entries[i];
    if (!entry->timed || entry->failed)
      continue;
    const struct entry *partner = entry->partner < 0 ? NULL : &series->entries[entry->partner];
    if (!median_is_tight(entry->call_ns, NULL, rounds) ||
        (partner && !partner->failed && !median_is_tight(entry->call_ns, partner->call_ns, rounds)))
      return false;
  }
  return true;
}

static bool is_enough(const struct series *series, struct tally tally, int live_count) {
  uint64_t budget_ns = series->budget_ns * (uint64_t)live_count;
  uint64_t limit_ns = HARD_LIMIT_BUDGETS * budget_ns;
  if (!live_count || tally.clean_rounds >= series->max_rounds)
    return true;
  if (tally.spent_ns >= limit_ns && tally.spent_ns >= series->timeout_ns * (uint64_t)live_count)
    return true;
  if (tally.clean_rounds < series->min_rounds)
    return tally.rounds >= RETAKE_BUDGETS * series->min_rounds &&
           tally.spent_ns >= RETAKE_BUDGETS * budget_ns;
  if (tally.clean_ns >= budget_ns || tally.spent_ns >= RETAKE_BUDGETS * budget_ns)
    return true;
  return tally.clean_rounds % ROUNDS_BETWEEN_LOOKS == 0 && all_tight(series, tally.clean_rounds);
}

/* Rounds between two health readings. They count as clean until a reading says otherwise. */
static void run_stretch(struct series *series, struct tally *tally) {
  int live[series->entry_count], count = list_live(series, live);
  uint64_t stretch_start = os_now_ns();
  do {
    shuffle(live, count, &series->seed);
    uint64_t round_ns = 0;
    bool spoiled = false;
    for (int i = 0; i < count; i++) {
      uint64_t start = os_now_ns();
      spoiled |= launch(series, live[i], tally->rounds, tally->clean_rounds);
      /* A hang must not use up the others' budget. */
      round_ns += series->entries[live[i]].failed ? 0 : os_now_ns() - start;
    }
    tally->rounds++, tally->spent_ns += round_ns;
    if (!spoiled)
      tally->clean_rounds++, tally->clean_ns += round_ns;
    count = list_live(series, live);
  } while (!is_enough(series, *tally, count) && os_now_ns() - stretch_start < HEALTH_EVERY_NS);
}

static void sample(struct series *series) {
  struct tally tally = {0};
  int live[series->entry_count];
  char reason[64];
  const char *spoiled = device_check_health(0);
  device_warm_after_checks();
  while (!is_enough(series, tally, list_live(series, live))) {
    struct tally before = tally;
    snprintf(reason, sizeof reason, "%s", spoiled ?: "");
    run_stretch(series, &tally);
    spoiled = device_check_health(tally.rounds);
    if (!spoiled && !*reason)
      continue;
    event_begin("spoiled");
    event_number("first_round", before.rounds);
    event_number("last_round", tally.rounds - 1);
    event_text("reason", spoiled ?: reason);
    event_end();
    tally.clean_rounds = before.clean_rounds, tally.clean_ns = before.clean_ns;
    if (tally.rounds >= RETAKE_BUDGETS * series->max_rounds)
      break;
    device_wait_until_cool();
    spoiled = device_check_health(tally.rounds);
  }
}

void run_series(struct series *series) {
  int live[series->entry_count];
  device_wait_until_cool();
  for (int i = 0; i < series->entry_count; i++) {
    if (!(series->entries[i].call_ns = calloc((size_t)series->max_rounds + 1, sizeof(double))))
      give_up("cannot allocate", "samples");
    launch(series, i, CHECK_ROUND, 0);
  }
  if (list_live(series, live))
    sample(series);
  else
    device_check_health(0);
  for (int i = 0; i < series->entry_count; i++)
    free(series->entries[i].call_ns);
}
