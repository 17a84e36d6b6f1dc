// One kernel object under Google Benchmark's own loop. It borrows orch's buffers, so that both
// tools time the same code on the same addresses and values.
#include <benchmark/benchmark.h>

#include <cstdlib>

extern "C" {
const void *orch_dense(int, const void *, size_t, int, const long *, const long *, const long *);
#include "signature.h"
void look_for_data_beside(const char *executable);
char *const *buffers_create(void);
void buffers_align_heap(void);
}

static char *const *regions;

static void kernel(benchmark::State &state) {
  struct arguments arguments = orch_bind(regions);
  struct returned returned;
  buffers_align_heap();
  for (auto _ : state) {
    orch_invoke(&arguments, &returned);
    void *blocks[RESULT_COUNT + 1];
    orch_blocks(&returned, blocks);
    for (int i = 0; i < RESULT_COUNT; i++)
      free(blocks[i]);
  }
}
BENCHMARK(kernel);

int main(int count, char **words) {
  look_for_data_beside(words[0]);
  regions = buffers_create();
  benchmark::Initialize(&count, words);
  benchmark::RunSpecifiedBenchmarks();
}
