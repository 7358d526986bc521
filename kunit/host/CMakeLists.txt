# SPDX-License-Identifier: GPL-2.0
# Builds core/ and hw/ for this machine, with the simulator, and either the tests or the fuzzers.
cmake_minimum_required(VERSION 3.25)
project(softhca_native CXX)

set(SOFTHCA_MODE check CACHE STRING "check (sanitizers), fast (none), coverage (gcov) or fuzz (libFuzzer, needs clang)")
set(SOFTHCA_TESTS "*" CACHE STRING "Patterns for the files in unit/ to build, less their _test.cpp")

get_filename_component(root ../.. ABSOLUTE)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
include_directories(${root})
add_compile_options(-g1 -Wall -Wextra -Wno-missing-field-initializers)

set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
if(SOFTHCA_MODE STREQUAL check)
    set(product_options -O1 ${sanitizers})
    set(simulator_options -O1 -fsanitize=address)
    add_link_options(${sanitizers} -static-libasan -static-libubsan)
elseif(SOFTHCA_MODE STREQUAL fast)
    set(product_options -O2)
    set(simulator_options -O2)
elseif(SOFTHCA_MODE STREQUAL coverage)
    set(product_options -O0 --coverage)
    set(simulator_options -O1)
    add_link_options(--coverage)
elseif(SOFTHCA_MODE STREQUAL fuzz)
    set(product_options -O2 ${sanitizers} -fsanitize=fuzzer-no-link)
    set(simulator_options -O2)
    add_link_options(${sanitizers} -fsanitize=fuzzer)
else()
    message(FATAL_ERROR "SOFTHCA_MODE is not check, fast, coverage or fuzz")
endif()

find_program(gold ld.gold)
if(gold AND NOT SOFTHCA_MODE STREQUAL fuzz)
    add_link_options(-fuse-ld=gold)
endif()

# Of NAME_x86.cpp and NAME_generic.cpp, each architecture builds one.
file(GLOB_RECURSE product_sources CONFIGURE_DEPENDS ${root}/core/*.cpp ${root}/hw/*.cpp)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    list(FILTER product_sources EXCLUDE REGEX "_generic\\.cpp$")
else()
    list(FILTER product_sources EXCLUDE REGEX "_x86\\.cpp$")
endif()
add_library(product OBJECT ${product_sources})
target_compile_options(product PRIVATE ${product_options} -fno-exceptions -fno-rtti)

find_package(ZLIB REQUIRED)
file(GLOB simulator_sources CONFIGURE_DEPENDS sim/*.cpp)
add_library(simulator OBJECT ${simulator_sources})
target_compile_options(simulator PRIVATE ${simulator_options} -fno-exceptions -fno-rtti)
target_precompile_headers(simulator PRIVATE <algorithm> <deque> <functional> <map> <memory> <optional> <span> <string>
                          <unordered_map>)
target_link_libraries(simulator PUBLIC ZLIB::ZLIB)

# The product's objects come first, so that the linker keeps their instrumented copies of inline functions.
function(add_program name)
    add_executable(${name} $<TARGET_OBJECTS:product> $<TARGET_OBJECTS:simulator>)
    target_link_libraries(${name} PRIVATE ZLIB::ZLIB ${ARGN})
endfunction()

if(SOFTHCA_MODE STREQUAL fuzz)
    add_subdirectory(fuzz)
    return()
elseif(SOFTHCA_MODE STREQUAL fast)
    add_subdirectory(bench)
endif()

# The tests themselves are neither optimised nor instrumented, which would triple the time to build them.
find_package(GTest REQUIRED)
file(GLOB test_sources CONFIGURE_DEPENDS unit/*.cpp)
list(FILTER test_sources EXCLUDE REGEX "_test\\.cpp$")
foreach(pattern IN LISTS SOFTHCA_TESTS)
    file(GLOB chosen CONFIGURE_DEPENDS unit/${pattern}_test.cpp)
    list(APPEND test_sources ${chosen})
endforeach()
if(test_sources MATCHES host_halves)
    file(GLOB kunit_cases CONFIGURE_DEPENDS ../*.cpp)
    list(APPEND test_sources ${kunit_cases})
endif()
add_library(tests OBJECT ${test_sources})
target_compile_options(tests PRIVATE -O0 -fno-exceptions)
target_compile_definitions(tests PRIVATE SOFTHCA_ROOT="${root}")
target_precompile_headers(tests PRIVATE <gtest/gtest.h> <deque> <functional> <map> <optional> <span> <unordered_map>)
add_program(native_tests tests GTest::gtest)

enable_testing()
include(GoogleTest)
gtest_discover_tests(native_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES PROPERTIES TIMEOUT 600)

# The suites for queues, the flush and memory run again on a transport that is not RoCE, but for the two tests that drop
# one of RoCE's packets.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS unit/queues_test.cpp unit/memory_test.cpp)
foreach(suite queues memory)
    file(STRINGS unit/${suite}_test.cpp names REGEX "^TEST_P")
    list(TRANSFORM names REPLACE "^TEST_P\\((.*), (.*)\\)" "\\1.\\2/*")
    list(APPEND toy_tests ${names})
endforeach()
list(JOIN toy_tests ":" toy_filter)
gtest_discover_tests(native_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES TEST_PREFIX Toy.
                     TEST_FILTER "${toy_filter}-*.TheLimitFiresOnce*:*.AnInvalidationWaitsFor*"
                     PROPERTIES TIMEOUT 600 ENVIRONMENT SOFTHCA_SIM_TOY=1)
