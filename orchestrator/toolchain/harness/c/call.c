/* The only code that knows the kernel's signature. It is compiled apart from the kernel, so
 * the compiler can neither inline a call nor drop one. */
#include "case.h"

/* Generated. Defines REGIONS, OUTPUTS, their counts, `struct returned`, and the functions
 * orch_bind, orch_invoke, orch_locate and orch_free over `struct arguments`. */
#include "signature.h"

const struct region orch_regions[] = {REGIONS};
const struct output orch_outputs[] = {OUTPUTS};
const int orch_region_count = REGION_COUNT, orch_output_count = OUTPUT_COUNT;

__attribute__((aligned(64))) void orch_call_repeatedly(char *const *regions,
                                                       __UINT64_TYPE__ calls) {
  struct arguments arguments = orch_bind(regions);
  struct returned returned;
  /* One call site is the quickest: unrolled four times, an empty kernel took a quarter longer. */
#pragma clang loop unroll(disable)
  while (calls--) {
    orch_invoke(&arguments, &returned);
    orch_free(&returned);
  }
}

static struct returned kept;

void orch_call_once(char *const *regions, const void **outputs) {
  struct arguments arguments = orch_bind(regions);
  orch_invoke(&arguments, &kept);
  orch_locate(regions, &kept, outputs);
}

void orch_release(void) { orch_free(&kept); }
