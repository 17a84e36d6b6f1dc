/* Compares every element of every output with what is expected. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "../../../toolchain/runtime/bf16.h"
#include "../harness.h"

/* For each output, in the input set that was loaded last. */
static struct answer {
  struct bytes values, margins;
  double abs;
  bool decided;
} *answers;

size_t dtype_size(enum dtype dtype) {
  static const size_t sizes[] = {
      [F16] = 2, [BF16] = 2, [F32] = 4, [F64] = 8, [I8] = 1,  [U8] = 1,
      [I16] = 2, [U16] = 2,  [I32] = 4, [U32] = 4, [I64] = 8, [U64] = 8};
  return sizes[dtype];
}

double dtype_element(enum dtype dtype, const void *data, size_t index) {
  switch (dtype) {
  case F16: return (float)((const _Float16 *)data)[index];
  case BF16: return bf16_widened(((const uint16_t *)data)[index]);
  case F32: return ((const float *)data)[index];
  case F64: return ((const double *)data)[index];
  case I8: return ((const int8_t *)data)[index];
  case U8: return ((const uint8_t *)data)[index];
  case I16: return ((const int16_t *)data)[index];
  case I32: return ((const int32_t *)data)[index];
  case U16: return ((const uint16_t *)data)[index];
  case U32: return ((const uint32_t *)data)[index];
  case U64: return (double)((const uint64_t *)data)[index];
  default: return (double)((const int64_t *)data)[index];
  }
}

/* A margin is kept as the top 16 bits of a double, rounded up. */
uint16_t margin_encoded(double margin) {
  uint64_t bits;
  memcpy(&bits, &margin, sizeof bits);
  return (uint16_t)((bits + (1ull << 48) - 1) >> 48);
}

double margin_decoded(uint16_t top) {
  uint64_t bits = (uint64_t)top << 48;
  double margin;
  memcpy(&margin, &bits, sizeof margin);
  return margin;
}

/* A dump is many files, so that each is aligned when mapped. kinds/kernel/record.py counts them. */
const char *dump_name(const char *dump, int set, int output, bool margins) {
  static char name[256];
  snprintf(name, sizeof name, "%s.%d", dump, (2 * set + margins) * orch_output_count + output);
  return name;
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

static double margin_of(int output, size_t index, double want) {
  const struct answer *answer = &answers[output];
  size_t period = answer->margins.size / sizeof(uint16_t);
  uint16_t own = ((const uint16_t *)answer->margins.start)[index < period ? index : index % period];
  return margin_decoded(own) + answer->abs + orch_outputs[output].rel * fabs(want);
}

static bool is_left_out(int output) {
  return answers[output].margins.size == sizeof(uint16_t) && isinf(margin_of(output, 0, 0));
}

/* Says whether the input set has anything to check. */
bool check_load(int number, const char *dump) {
  static const uint16_t none;
  const struct input_set *set = &orch_input_sets[number];
  answers = answers ?: map_pages((size_t)orch_output_count * sizeof *answers);
  bool any = false;
  for (int i = 0; i < orch_output_count; i++) {
    const struct output *output = &orch_outputs[i];
    struct answer *answer = &answers[i];
    const char *margins = set->expected[i] ? set->margins[i] : dump_name(dump, number, i, true);
    answer->margins = margins ? read_data(margins) : (struct bytes){(const char *)&none, sizeof none};
    answer->abs = output->abs;
    if (is_left_out(i))
      continue;
    any = true;
    answer->values = read_data(set->expected[i] ?: dump_name(dump, number, i, false));
    if (output->rel_to_rms)
      answer->abs += output->rel_to_rms * root_mean_square(output->dtype, answer->values);
  }
  return any;
}

static double error_of(enum dtype dtype, const void *got, const void *want, size_t index) {
  /* Two large 64-bit integers that differ can be the same double. */
  if (dtype == I64 || dtype == U64) {
    uint64_t is = ((const uint64_t *)got)[index], ought = ((const uint64_t *)want)[index];
    bool is_more = dtype == I64 ? (int64_t)is > (int64_t)ought : is > ought;
    return (double)(is_more ? is - ought : ought - is);
  }
  double is = dtype_element(dtype, got, index), ought = dtype_element(dtype, want, index);
  if (!isfinite(is) || !isfinite(ought))
    return is == ought || (isnan(is) && isnan(ought)) ? 0 : INFINITY;
  return fabs(is - ought);
}

static void compare(int number, const char *got, struct fault *fault, double *max_error) {
  const struct output *output = &orch_outputs[number];
  struct bytes want = answers[number].values;
  size_t width = dtype_size(output->dtype), period = want.size / width;
  for (size_t first = 0; first < output->elements; first += period, got += want.size) {
    size_t count = output->elements - first < period ? output->elements - first : period;
    if (!memcmp(got, want.start, count * width))
      continue;
    for (size_t i = 0; i < count; i++) {
      double error = error_of(output->dtype, got, want.start, i);
      double ought = dtype_element(output->dtype, want.start, i);
      double margin = isfinite(ought) ? margin_of(number, first + i, ought) : 0;
      *max_error = error > *max_error ? error : *max_error;
      if ((error > margin || isinf(error)) && !fault->count++) {
        fault->index = first + i, fault->margin = margin;
        fault->got = dtype_element(output->dtype, got, i), fault->expected = ought;
      }
    }
  }
}

bool check_outputs(const void *const *outputs, struct fault *fault, double *max_error) {
  for (int i = 0; i < orch_output_count; i++) {
    struct fault found = {.kind = outputs[i] ? "mismatch" : "no_result", .subject = i};
    if (outputs[i] && !is_left_out(i))
      compare(i, outputs[i], &found, max_error);
    if (!outputs[i] || found.count)
      return *fault = found, false;
  }
  return true;
}

/* A NaN or an infinity says nothing of how it came about. Nor does an element that is zero or
 * was left as it was, such as half of a Cholesky factor, so those count neither way. */
void check_count_blanks(const void *const *outputs, struct survey *survey) {
  for (int i = 0; i < orch_output_count; i++) {
    enum dtype dtype = orch_outputs[i].dtype;
    struct bytes want = answers[i].values;
    size_t width = dtype_size(dtype), count = want.size / width, blank = 0, computed = 0;
    for (size_t at = 0; dtype <= F64 && at < count; at++)
      blank += !isfinite(dtype_element(dtype, want.start, at));
    for (size_t at = 0; blank && at < count; at++)
      computed += !isfinite(dtype_element(dtype, want.start, at)) ||
                  (dtype_element(dtype, want.start, at) != 0 &&
                   !buffers_hold_first_value((const char *)outputs[i] + at * width, width));
    if (blank && blank * survey->computed >= survey->blank * computed)
      survey->output = i, survey->blank = blank, survey->computed = computed;
  }
}

static bool has_narrow_margin(int output) {
  enum dtype dtype = orch_outputs[output].dtype;
  struct bytes want = answers[output].values;
  bool any = false;
  for (size_t at = 0; at < want.size / dtype_size(dtype); at++) {
    double ought = dtype_element(dtype, want.start, at);
    if (ought == 0 || !isfinite(ought))
      continue;
    if (margin_of(output, at, ought) < 2 * fabs(ought))
      return true;
    any = true;
  }
  return !any;
}

void check_weigh_margins(struct survey *survey) {
  survey->undecided = false;
  for (int i = 0; i < orch_output_count; i++) {
    answers[i].decided = answers[i].decided || (!is_left_out(i) && has_narrow_margin(i));
    survey->undecided |= !answers[i].decided;
  }
}
