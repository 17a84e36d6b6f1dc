cmake_minimum_required(VERSION 3.23)
project(bench CXX)
set(CMAKE_CXX_STANDARD 20)

# Google Benchmark is built from source, since it must be built for the device.
set(source "$ENV{GOOGLE_BENCHMARK}")
if(NOT source)
  set(source ${CMAKE_BINARY_DIR}/benchmark-source)
  execute_process(COMMAND sh ${CMAKE_SOURCE_DIR}/fetch.sh ${source} COMMAND_ERROR_IS_FATAL ANY)
endif()
file(GLOB library ${source}/src/*.cc)
list(FILTER library EXCLUDE REGEX benchmark_main)
add_library(benchmark STATIC ${library})
target_include_directories(benchmark SYSTEM PUBLIC ${source}/include)
target_compile_definitions(benchmark PUBLIC BENCHMARK_STATIC_DEFINE PRIVATE HAVE_POSIX_REGEX
                                                                           BENCHMARK_VERSION="")
# One file compiles several times as fast as twenty.
set_target_properties(benchmark PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

add_executable(bench bench.cc)
target_link_libraries(bench benchmark)
