/* A returned memref may be a strided view. It is checked through a dense copy. */
#include <string.h>

#include "harness.h"

const void *orch_dense(int result, const void *first, size_t width, int rank, const long *shape,
                       const long *sizes, const long *strides) {
  long elements = 1;
  bool dense = true;
  for (int axis = rank - 1; axis >= 0; elements *= shape[axis--]) {
    /* The manifest gives the same elements another shape, which only a dense result may have. */
    if (sizes[axis] != shape[axis])
      return first;
    dense = dense && (shape[axis] == 1 || strides[axis] == elements);
  }
  if (dense || !first)
    return first;
  /* Not from malloc, whose next block is placed for the kernel. */
  static char **copies;
  copies = copies ?: map_pages((size_t)orch_output_count * sizeof *copies);
  char *copy = copies[result] = copies[result] ?: map_pages((size_t)elements * width);
  for (long i = 0; i < elements; i++) {
    long at = 0, rest = i;
    for (int axis = rank - 1; axis >= 0; rest /= shape[axis--])
      at += rest % shape[axis] * strides[axis];
    memcpy(copy + (size_t)i * width, (const char *)first + at * (long)width, width);
  }
  return copy;
}
