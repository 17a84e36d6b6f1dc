/* One kernel at one size, as the harness sees it. call.c fills this in for each kernel. */
#pragma once

typedef __SIZE_TYPE__ orch_size;

enum dtype { F16, F32, F64, I8, U8, I16, I32, I64 };

/* Memory that one buffer, or several overlapping ones, live in. */
struct region {
  orch_size offset; /* from the start of a page */
  orch_size size;
  const char *data; /* the file of first contents, repeated if short; none for pure outputs */
  enum { READ_ONLY, WRITE_ONLY, UPDATED } access;
  enum dtype dtype;
};

struct output {
  enum dtype dtype;
  orch_size elements;
  const char *expected; /* a file, repeated if short; none if it is given by --expect */
  double rel, abs;
  double rel_to_rms; /* a further margin, as a share of the expected values' root mean square */
};

extern const struct region orch_regions[];
extern const struct output orch_outputs[];
extern const int orch_region_count, orch_output_count;

/* The timed loop. It frees what the kernel allocates. */
void orch_call_repeatedly(char *const *regions, __UINT64_TYPE__ calls);
/* One call whose outputs stay readable until orch_release. */
void orch_call_once(char *const *regions, const void **outputs);
void orch_release(void);

/* results.c: a returned memref's elements in row-major order, valid until the next call. */
const void *orch_dense(int result, const void *first, orch_size width, int rank, const long *shape,
                       const long *sizes, const long *strides);
