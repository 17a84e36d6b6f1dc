# A CMake project with its own main, which Google Benchmark times.
build: cmake -B build -DCMAKE_BUILD_TYPE=Release && cmake --build build && cp build/bench "$OUT"
timing: google-benchmark
