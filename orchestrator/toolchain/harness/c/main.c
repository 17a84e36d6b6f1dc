/* One launch: check the kernel's whole output, then time it, and print one line of JSON.
 *
 *   --check             only check, but on every trial's inputs and against guard pages
 *   --dump NAME         write the outputs and their margins to NAME.0, NAME.1, ...
 *   --expect NAME       check against such a dump; for a kernel with no reference
 *   --fixed WARM CALLS  after WARM calls, time one batch of CALLS
 *   --token TEXT        repeated in the JSON, to tie it to this launch
 */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "harness.h"
#include "os.h"

/* A second check, which shows state kept between calls, is made where a call takes less. */
enum { RECHECK_NS = 1000000 };
/* Buffers lie as they are timed at the first, and as the manual promises at the second. */
enum { TIMED_ALIGNMENT = 4096, PROMISED_ALIGNMENT = 64 };

struct options {
  bool check_only;
  const char *dump, *expect, *token;
  uint64_t warmup_calls, calls;
};

static struct options parse(int count, char **words) {
  struct options options = {.expect = "expected", .token = ""};
  for (int i = 1; i < count; i++) {
    int left = count - i - 1;
    if (!strcmp(words[i], "--check"))
      options.check_only = true;
    else if (left && !strcmp(words[i], "--dump"))
      options.dump = words[++i];
    else if (left && !strcmp(words[i], "--expect"))
      options.expect = words[++i];
    else if (left && !strcmp(words[i], "--token"))
      options.token = words[++i];
    else if (left > 1 && !strcmp(words[i], "--fixed")) {
      options.warmup_calls = strtoull(words[++i], NULL, 10);
      options.calls = strtoull(words[++i], NULL, 10);
    } else {
      printf("usage: %s [--check] [--dump NAME | --expect NAME] [--fixed WARM CALLS]\n", words[0]);
      exit(2);
    }
  }
  return options;
}

static struct options options;
static char *const *regions;
static uint64_t call_ns;

static struct fault fault;
static struct survey survey;
static struct timing timing;
static int further_trials;
static bool cut_short;

static bool call_and_check(int trial, int poison) {
  const void *outputs[orch_output_count + 1];
  double unreported = 0;
  buffers_restore();
  buffers_poison_outputs(poison);
  uint64_t start = os_now_ns();
  orch_call_once(regions, outputs);
  call_ns = os_now_ns() - start;
  bool right = guards_are_untouched(&fault) && registers_are_restored(&fault) &&
               check_outputs(outputs, &fault, trial ? &unreported : &survey.max_error) &&
               buffers_are_intact(&fault);
  fault.trial = trial;
  if (!right)
    return false;
  if (options.check_only && !trial && poison == FIRST_POISON)
    check_count_blanks(outputs, &survey);
  start = os_now_ns();
  orch_release();
  call_ns += os_now_ns() - start;
  return true;
}

static void print_fault(void) {
  printf(",\"fault\":{\"kind\":\"%s\",\"subject\":%d,\"trial\":%d,\"index\":%zu,\"count\":%zu,"
         "\"got\":\"%.17g\",\"expected\":\"%.17g\",\"margin\":\"%.17g\"}",
         fault.kind, fault.subject, fault.trial, fault.index, fault.count, fault.got,
         fault.expected, fault.margin);
}

static void print_survey(void) {
  printf(",\"survey\":{\"output\":%d,\"blank\":%zu,\"computed\":%zu,\"undecided\":%s,"
         "\"further_trials\":%d,\"cut_short\":%s}",
         survey.output, survey.blank, survey.computed, survey.undecided ? "true" : "false",
         further_trials, cut_short ? "true" : "false");
}

static void print_timing(void) {
  printf(",\"timing\":{\"calls\":%" PRIu64 ",\"batch_ns\":[", timing.calls);
  for (int i = 0; i < timing.batches; i++)
    printf("%s%" PRIu64, i ? "," : "", timing.batch_ns[i]);
  printf("],\"clock_step_ns\":%" PRIu64, timing.clock_step_ns);
  if (timing.calls_per_restore)
    printf(",\"calls_per_restore\":%" PRIu64, timing.calls_per_restore);
  if (timing.counted)
    printf(",\"cycles\":%" PRIu64 ",\"instructions\":%" PRIu64, timing.counts.cycles,
           timing.counts.instructions);
  printf("}");
}

static int report(void) {
  /* The record is found by its first key, wherever the kernel's own text may have ended. */
  printf("{\"format_version\":1,\"token\":\"%s\",\"status\":\"%s\"", options.token,
         fault.kind ? "wrong_answer" : "ok");
  if (isfinite(survey.max_error))
    printf(",\"max_error\":%.17g", survey.max_error);
  if (fault.kind)
    print_fault();
  else if (timing.batches)
    print_timing();
  else if (options.check_only)
    print_survey();
  printf("}\n");
  return fault.kind != NULL;
}

static void stop(const struct fault *found) {
  if (found->kind)
    fault = *found;
  int status = report();
  fflush(NULL);
  _exit(status);
}

static bool has_time(uint64_t start) {
  cut_short |= os_now_ns() - start + call_ns > CHECKING_NS;
  return !cut_short;
}

/* A buffer that keeps its alignment may end short of the guard page. Here it is moved up to it.
 * The kernel is not owed an answer at such addresses, so only a touch of a guard page counts. */
static void close_gaps(uint64_t start) {
  static const size_t alignments[] = {TIMED_ALIGNMENT, PROMISED_ALIGNMENT, 1};
  const void *outputs[orch_output_count + 1];
  for (int i = 1; i < 3; i++)
    for (enum side side = AT_END; side <= AT_START; side++) {
      if (!guards_would_move(side, alignments[i], alignments[i - 1]) || !has_time(start))
        continue;
      guards_excuse_crashes();
      guards_place(side, alignments[i]);
      buffers_load(0);
      orch_call_once(regions, outputs);
      if (!guards_are_untouched(&fault))
        return;
      orch_release();
    }
}

static bool run_trial(int trial, enum side side, int poison) {
  if (!check_load(trial, options.expect) && trial)
    return true;
  guards_place(side, TIMED_ALIGNMENT);
  buffers_load(trial);
  further_trials += trial > 0;
  check_weigh_margins(&survey);
  return call_and_check(trial, poison);
}

static void check_thoroughly(void) {
  uint64_t start = os_now_ns();
  regions = buffers_create_unplaced();
  guards_create(stop);
  bool right = run_trial(0, AT_END, FIRST_POISON);
  for (int trial = 1; right && trial < orch_trial_count && has_time(start); trial++)
    right = run_trial(trial, AT_END, FIRST_POISON);
  if (right && has_time(start))
    right = run_trial(0, AT_START, SECOND_POISON);
  /* A stray read is the better explanation of a wrong value. */
  if (right || !strcmp(fault.kind, "mismatch"))
    close_gaps(start);
}

static void check_and_time(void) {
  regions = buffers_create();
  check_load(0, options.expect);
  buffers_align_heap();
  if (!call_and_check(0, FIRST_POISON))
    return;
  if (options.calls)
    time_fixed(regions, options.warmup_calls, options.calls, &timing);
  else
    time_adaptively(regions, call_ns, &timing);
  if (call_ns < RECHECK_NS)
    call_and_check(0, SECOND_POISON);
}

int main(int count, char **words) {
  options = parse(count, words);
  os_prefer_fast_cores();
  look_for_data_beside(words[0]);
  if (options.dump)
    oracle_dump(buffers_create(), options.dump, &fault);
  else if (options.check_only)
    check_thoroughly();
  else
    check_and_time();
  guards_remove();
  return report();
}
