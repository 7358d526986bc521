# SPDX-License-Identifier: GPL-2.0
# The microbenchmarks. They bring an environment of their own, with none of the simulator's checks.
find_package(benchmark REQUIRED)
file(GLOB bench_sources CONFIGURE_DEPENDS *.cpp)
add_executable(native_bench EXCLUDE_FROM_ALL ${bench_sources} $<TARGET_OBJECTS:product>)
target_compile_options(native_bench PRIVATE -O2)
target_link_libraries(native_bench PRIVATE benchmark::benchmark_main isal deflate)
