/* Between the driver, which times and reports, and an engine, which runs the model. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct tensor {
  const char *name;
  int onnx_type, rank;
  const int64_t *shape;
  size_t bytes;
  char *data;
};

/* Each list ends with a tensor that has no name. */
void engine_load(const struct tensor *inputs, const struct tensor *outputs, int threads);
/* An engine with steps notes when each ends. */
void engine_run(uint64_t *ends_ns);
extern const int engine_steps;
/* Ends the process, once all is written. */
_Noreturn void engine_exit(int status);

_Noreturn void fail(const char *subject, const char *cause);
char *map_memory(size_t bytes);
char *map_file(const char *name, size_t *bytes);
