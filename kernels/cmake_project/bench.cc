#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

static std::vector<uint32_t> scrambled(size_t count) {
  std::vector<uint32_t> values(count);
  for (size_t i = 0; i < count; i++) values[i] = static_cast<uint32_t>(i) * 2654435761u;
  return values;
}

static void sum(benchmark::State &state) {
  // On the heap, its alignment and so its speed would change with the program's arguments.
  alignas(64) static uint32_t room[4096];
  std::span values(room, state.range(0));
  std::ranges::copy(scrambled(values.size()), room);
  uint32_t total = 0;
  for (auto _ : state) {
    benchmark::DoNotOptimize(values.data());
    total = std::accumulate(values.begin(), values.end(), 0u);
    benchmark::DoNotOptimize(total);
  }
  auto count = static_cast<uint32_t>(values.size());
  if (total != count * (count - 1) / 2 * 2654435761u) state.SkipWithError("the sum is wrong");
}
BENCHMARK(sum)->Arg(4096);

static void sort(benchmark::State &state) {
  const auto unsorted = scrambled(state.range(0));
  auto values = unsorted;
  for (auto _ : state) {
    std::copy(unsorted.begin(), unsorted.end(), values.begin());
    std::sort(values.begin(), values.end());
    benchmark::DoNotOptimize(values.data());
  }
  if (!std::is_sorted(values.begin(), values.end())) state.SkipWithError("it is not sorted");
}
BENCHMARK(sort)->Arg(1024);

BENCHMARK_MAIN();
