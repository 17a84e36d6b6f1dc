/* The kernel's memory. Each region starts at its offset from a 4 KiB border, so that every launch
 * sees the same alignment, and lies between guard bytes that show a write out of bounds. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

enum { PAGE = 4096, GUARD = 256, GUARD_BYTE = 0x5a };

static char **starts;
static struct bytes *contents;

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

static size_t span(const struct region *region) {
  return (region->offset + region->size + 2 * GUARD + PAGE - 1) / PAGE * PAGE;
}

static void fill(int index) {
  size_t size = orch_regions[index].size;
  struct bytes pattern = contents[index];
  for (size_t at = 0; at < size; at += pattern.size)
    memcpy(starts[index] + at, pattern.start, smaller(pattern.size, size - at));
}

static bool is_as_filled(int index) {
  size_t size = orch_regions[index].size;
  struct bytes pattern = contents[index];
  for (size_t at = 0; at < size; at += pattern.size)
    if (memcmp(starts[index] + at, pattern.start, smaller(pattern.size, size - at)))
      return false;
  return true;
}

char *const *buffers_create(void) {
  starts = map_pages((size_t)orch_region_count * sizeof *starts);
  contents = map_pages((size_t)orch_region_count * sizeof *contents);
  size_t total = PAGE;
  for (int i = 0; i < orch_region_count; i++)
    total += span(&orch_regions[i]);
  char *next = (char *)map_pages(total) + PAGE;
  for (int i = 0; i < orch_region_count; i++) {
    const struct region *region = &orch_regions[i];
    starts[i] = next + region->offset;
    next += span(region);
    memset(starts[i] - GUARD, GUARD_BYTE, GUARD);
    memset(starts[i] + region->size, GUARD_BYTE, GUARD);
    if (region->data) {
      contents[i] = read_data(region->data);
      fill(i);
    }
  }
  return starts;
}

/* Asks glibc's malloc, as far as it can be asked, to put its next block on a page border like the
 * other buffers. Left to chance, a result a few lines past its inputs' offset makes loads wait
 * for unrelated stores (4K aliasing), which slows vec_add by a third. */
void buffers_align_heap(void) {
  enum { BLOCK_HEADER = 8 };
  static void *volatile block;
  uintptr_t next = (uintptr_t)(block = malloc(PAGE));
  free(block);
  block = malloc(2 * PAGE - next % PAGE - BLOCK_HEADER);
}

void buffers_poison_outputs(int byte) {
  for (int i = 0; i < orch_region_count; i++)
    if (orch_regions[i].access == WRITE_ONLY)
      memset(starts[i], byte, orch_regions[i].size);
}

bool buffers_need_restoring(void) {
  for (int i = 0; i < orch_region_count; i++)
    if (orch_regions[i].access == UPDATED)
      return true;
  return false;
}

void buffers_restore(void) {
  for (int i = 0; i < orch_region_count; i++)
    if (orch_regions[i].access == UPDATED)
      fill(i);
}

/* Denormals, infinities and NaNs change a kernel's speed. The bounds leave room for products. */
static bool is_ordinary(enum dtype dtype, double value) {
  double size = fabs(value);
  return dtype == F16 ? size <= 0x1p15 : size == 0 || (size >= 0x1p-100 && size <= 0x1p100);
}

bool buffers_are_ordinary(void) {
  for (int i = 0; i < orch_region_count; i++) {
    const struct region *region = &orch_regions[i];
    if (region->access != UPDATED || region->dtype > F64)
      continue;
    size_t elements = region->size / dtype_size(region->dtype);
    for (size_t at = 0; at < elements; at++)
      if (!is_ordinary(region->dtype, dtype_element(region->dtype, starts[i], at)))
        return false;
  }
  return true;
}

static bool is_guard(const char *bytes) {
  for (int i = 0; i < GUARD; i++)
    if (bytes[i] != GUARD_BYTE)
      return false;
  return true;
}

bool buffers_are_intact(struct fault *fault) {
  for (int i = 0; i < orch_region_count; i++) {
    const char *kind = NULL;
    if (!is_guard(starts[i] - GUARD) || !is_guard(starts[i] + orch_regions[i].size))
      kind = "overrun";
    else if (orch_regions[i].access == READ_ONLY && !is_as_filled(i))
      kind = "input_changed";
    if (kind) {
      *fault = (struct fault){.kind = kind, .subject = i};
      return false;
    }
  }
  return true;
}
