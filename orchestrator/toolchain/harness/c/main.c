/* One launch: check the kernel's whole output, then time it, and print one line of JSON.
 *
 *   --check             only check
 *   --dump NAME         write the outputs to NAME.0, NAME.1, ... and check nothing else
 *   --expect NAME       check against such a dump; for a kernel with no reference
 *   --fixed WARM CALLS  after WARM calls, time one batch of CALLS
 *   --token TEXT        repeated in the JSON, to tie it to this launch
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"
#include "os.h"

/* All ones is a NaN in every float type. An integer output cannot equal both poisons. */
enum { FIRST_POISON = 0xff, SECOND_POISON = 0x7e };
/* A second check, which shows state kept between calls, is made where a call takes less. */
enum { RECHECK_TIMED_NS = 1000000, RECHECK_UNTIMED_NS = 1000000000 };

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

static bool call_and_check(char *const *regions, int poison, const char *dump, uint64_t *call_ns,
                           struct fault *fault) {
  const void *outputs[orch_output_count + 1];
  buffers_restore();
  buffers_poison_outputs(poison);
  uint64_t start = os_now_ns();
  orch_call_once(regions, outputs);
  *call_ns = os_now_ns() - start;
  if (dump)
    check_dump(outputs, dump);
  if (!(dump || check_outputs(outputs, fault)) || !buffers_are_intact(fault))
    return false;
  start = os_now_ns();
  orch_release();
  *call_ns += os_now_ns() - start;
  return true;
}

static void print_fault(const struct fault *fault) {
  printf(",\"fault\":{\"kind\":\"%s\",\"subject\":%d,\"index\":%zu,\"count\":%zu,"
         "\"got\":\"%.17g\",\"expected\":\"%.17g\"}",
         fault->kind, fault->subject, fault->index, fault->count, fault->got, fault->expected);
}

static void print_timing(const struct timing *timing) {
  printf(",\"timing\":{\"calls\":%" PRIu64 ",\"batch_ns\":[", timing->calls);
  for (int i = 0; i < timing->batches; i++)
    printf("%s%" PRIu64, i ? "," : "", timing->batch_ns[i]);
  printf("],\"clock_step_ns\":%" PRIu64, timing->clock_step_ns);
  if (timing->calls_per_restore)
    printf(",\"calls_per_restore\":%" PRIu64, timing->calls_per_restore);
  if (timing->counted)
    printf(",\"cycles\":%" PRIu64 ",\"instructions\":%" PRIu64, timing->counts.cycles,
           timing->counts.instructions);
  printf("}");
}

int main(int count, char **words) {
  struct options options = parse(count, words);
  os_prefer_fast_cores();
  look_for_data_beside(words[0]);
  char *const *regions = buffers_create();
  if (!options.dump)
    check_load_expected(options.expect);
  buffers_align_heap();

  struct fault fault;
  struct timing timing;
  uint64_t call_ns;
  bool right = call_and_check(regions, FIRST_POISON, options.dump, &call_ns, &fault);
  bool timed = right && !options.check_only && !options.dump;
  if (timed && options.calls)
    time_fixed(regions, options.warmup_calls, options.calls, &timing);
  else if (timed)
    time_adaptively(regions, call_ns, &timing);
  if (right && !options.dump && call_ns < (timed ? RECHECK_TIMED_NS : RECHECK_UNTIMED_NS))
    right = call_and_check(regions, SECOND_POISON, NULL, &call_ns, &fault);

  /* The record is found by its first key, wherever the kernel's own text may have ended. */
  printf("{\"format_version\":1,\"token\":\"%s\",\"status\":\"%s\"", options.token,
         right ? "ok" : "wrong_answer");
  if (!right)
    print_fault(&fault);
  else if (timed)
    print_timing(&timing);
  printf("}\n");
  return !right;
}
