/* Compares every element of every output with what is expected. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "harness.h"

static struct bytes *expected;

size_t dtype_size(enum dtype dtype) {
  static const size_t sizes[] = {
      [F16] = 2, [F32] = 4, [F64] = 8, [I8] = 1, [U8] = 1, [I16] = 2, [I32] = 4, [I64] = 8};
  return sizes[dtype];
}

double dtype_element(enum dtype dtype, const void *data, size_t index) {
  switch (dtype) {
  case F16: return (float)((const _Float16 *)data)[index];
  case F32: return ((const float *)data)[index];
  case F64: return ((const double *)data)[index];
  case I8: return ((const int8_t *)data)[index];
  case U8: return ((const uint8_t *)data)[index];
  case I16: return ((const int16_t *)data)[index];
  case I32: return ((const int32_t *)data)[index];
  default: return (double)((const int64_t *)data)[index];
  }
}

static size_t size_of(const struct output *output) {
  return output->elements * dtype_size(output->dtype);
}

/* A dump is one file for each output, so that each is aligned when it is mapped. */
static const char *dump_name(const char *dump, int output) {
  static char name[256];
  snprintf(name, sizeof name, "%s.%d", dump, output);
  return name;
}

void check_load_expected(const char *dump) {
  expected = map_pages((size_t)orch_output_count * sizeof *expected);
  for (int i = 0; i < orch_output_count; i++)
    expected[i] = read_data(orch_outputs[i].expected ?: dump_name(dump, i));
}

void check_dump(const void *const *outputs, const char *dump) {
  for (int i = 0; i < orch_output_count; i++)
    write_data(dump_name(dump, i), outputs[i], size_of(&orch_outputs[i]));
}

static double root_mean_square(enum dtype dtype, struct bytes data) {
  size_t count = data.size / dtype_size(dtype);
  double sum = 0;
  for (size_t i = 0; i < count; i++) {
    double value = dtype_element(dtype, data.start, i);
    sum += isfinite(value) ? value * value : 0;
  }
  return sqrt(sum / (double)count);
}

static bool is_close(double got, double want, double abs, double rel) {
  if (!isfinite(want))
    return isnan(want) ? isnan(got) : got == want;
  return fabs(got - want) <= abs + rel * fabs(want);
}

static void compare(const struct output *output, const char *got, struct bytes want,
                    struct fault *fault) {
  size_t width = dtype_size(output->dtype), period = want.size / width;
  /* Two large 64-bit integers that differ can be the same double. */
  bool exact = output->dtype > F64 && !output->abs && !output->rel;
  double abs = output->abs;
  if (output->rel_to_rms)
    abs += output->rel_to_rms * root_mean_square(output->dtype, want);
  for (size_t first = 0; first < output->elements; first += period, got += want.size) {
    size_t count = output->elements - first < period ? output->elements - first : period;
    if (!memcmp(got, want.start, count * width))
      continue;
    for (size_t i = 0; i < count; i++) {
      double is = dtype_element(output->dtype, got, i);
      double ought = dtype_element(output->dtype, want.start, i);
      bool right = exact ? !memcmp(got + i * width, want.start + i * width, width)
                         : is_close(is, ought, abs, output->rel);
      if (!right && !fault->count++)
        fault->index = first + i, fault->got = is, fault->expected = ought;
    }
  }
}

bool check_outputs(const void *const *outputs, struct fault *fault) {
  for (int i = 0; i < orch_output_count; i++) {
    *fault = (struct fault){.kind = outputs[i] ? "mismatch" : "no_result", .subject = i};
    if (outputs[i])
      compare(&orch_outputs[i], outputs[i], expected[i], fault);
    if (!outputs[i] || fault->count)
      return false;
  }
  return true;
}
