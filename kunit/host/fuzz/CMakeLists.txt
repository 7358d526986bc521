# SPDX-License-Identifier: GPL-2.0
# One fuzzer for each source file here.
file(GLOB fuzzers CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS fuzzers)
    get_filename_component(name ${source} NAME_WE)
    add_program(fuzz_${name})
    target_sources(fuzz_${name} PRIVATE ${source})
    target_compile_options(fuzz_${name} PRIVATE -O1 -fno-rtti)
endforeach()
