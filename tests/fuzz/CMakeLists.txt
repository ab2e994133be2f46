# These tests need the --wrap of Linux's linkers.
if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  return()
endif()

option(TRAINFIT_FUZZ "Link the fuzz targets with libFuzzer, as scripts/fuzz does" OFF)

add_library(fuzz_harness OBJECT harness.c checks.c confine.c)
target_link_libraries(fuzz_harness PUBLIC trainfit_internals)
target_link_options(fuzz_harness PUBLIC
                    LINKER:--wrap=fopen,--wrap=open,--wrap=stat,--wrap=access,--wrap=dlopen)

if(TRAINFIT_FUZZ)
  target_compile_options(trainfit_core_objects PRIVATE -fsanitize=fuzzer-no-link)
  target_compile_options(trainfit_host_objects PRIVATE -fsanitize=fuzzer-no-link)
  # Watching comparisons helps to get through a reader, and only slows the arithmetic behind it.
  file(GLOB_RECURSE arithmetic ../../core/torch/*.c ../../core/layers/*.c ../../core/parallel/*.c
       ../../core/memory/*.c ../../core/time/*.c ../../core/report/*.c
       ../../core/base/strings.c ../../core/formats/table.c)
  set_source_files_properties(${arithmetic} TARGET_DIRECTORY trainfit_core_objects
                              PROPERTIES COMPILE_OPTIONS -fno-sanitize-coverage=trace-cmp)
endif()

add_executable(test_allocation_faults allocation_faults.c allocation_cases.c failing_heap.c)
target_link_libraries(test_allocation_faults PRIVATE test_support)
target_link_options(test_allocation_faults PRIVATE LINKER:--wrap=regcomp,--wrap=regexec)
target_compile_definitions(test_allocation_faults PRIVATE CASES="${CMAKE_CURRENT_SOURCE_DIR}/cases")
add_test(NAME test_allocation_faults COMMAND test_allocation_faults)

# A sanitizer reserves far more address space than the cap allows.
if(NOT TRAINFIT_SANITIZE)
  add_test(NAME test_limits COMMAND python3 ${PROJECT_SOURCE_DIR}/bench/limits.py --untimed
           --program $<TARGET_FILE:trainfit>)
endif()

file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
foreach(source ${targets})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source} $<IF:$<BOOL:${TRAINFIT_FUZZ}>,mutator.c,replay.c>)
  target_link_libraries(${name} PRIVATE fuzz_harness $<$<BOOL:${TRAINFIT_FUZZ}>:-fsanitize=fuzzer>)
  string(REPLACE fuzz_ cases/ folder ${name})
  file(GLOB cases CONFIGURE_DEPENDS ${folder}/*)
  add_test(NAME ${name} COMMAND ${name} ${cases})
endforeach()

get_property(tests_here DIRECTORY PROPERTY TESTS)
set_tests_properties(${tests_here} PROPERTIES ENVIRONMENT
  "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/driver;TRAINFIT_SYSROOT=none;HF_HUB_OFFLINE=1")
