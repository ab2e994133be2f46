cmake_minimum_required(VERSION 3.18)
project(trainfit VERSION 0.1.0 LANGUAGES C)

option(TRAINFIT_TESTS "Build the tests, which need cmocka" OFF)
set(TRAINFIT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
option(TRAINFIT_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_XOPEN_SOURCE=700 _DEFAULT_SOURCE _DARWIN_C_SOURCE)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wformat=2 -Wstrict-prototypes
                    -Wmissing-prototypes)
if(TRAINFIT_WERROR)
  add_compile_options(-Werror)
endif()
if(TRAINFIT_SANITIZE)
  set(sanitizers -fsanitize=${TRAINFIT_SANITIZE} -fno-sanitize-recover=all)
  add_compile_options(${sanitizers} -g -fno-omit-frame-pointer)
  add_link_options(${sanitizers})
endif()

# The simulator is many small calls between files. Fat objects keep the archive usable without LTO.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_BUILD_TYPE STREQUAL Release AND NOT TRAINFIT_SANITIZE)
  add_compile_options(-flto=auto -ffat-lto-objects)
  add_link_options(-flto=auto)
endif()

find_package(PkgConfig REQUIRED)
if(SKBUILD)
  include(cmake/wheel_json_c.cmake)
else()
  pkg_check_modules(JSON_C REQUIRED json-c>=0.15)
endif()
find_package(Iconv REQUIRED)
find_package(Threads REQUIRED)

include(cmake/embed.cmake)
embed_text(data/gpus.csv data_gpus gpus_source)
embed_text(data/models.csv data_models models_source)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
add_library(trainfit_objects OBJECT ${library_sources} ${gpus_source} ${models_source})
target_include_directories(trainfit_objects PUBLIC include src)
target_include_directories(trainfit_objects SYSTEM PUBLIC ${JSON_C_INCLUDE_DIRS})
target_compile_definitions(trainfit_objects PRIVATE TRAINFIT_VERSION="${PROJECT_VERSION}")

# Users of these two see the public header and nothing else.
add_library(trainfit_static STATIC $<TARGET_OBJECTS:trainfit_objects>)
add_library(trainfit_shared SHARED $<TARGET_OBJECTS:trainfit_objects>)
foreach(library trainfit_static trainfit_shared)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME trainfit)
  target_include_directories(${library} INTERFACE include)
  target_link_libraries(${library} PRIVATE ${JSON_C_LINK_LIBRARIES} Iconv::Iconv Threads::Threads
                        ${CMAKE_DL_LIBS} m)
endforeach()
set_target_properties(trainfit_shared PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR})

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(trainfit ${cli_sources})
target_link_libraries(trainfit PRIVATE trainfit_static)

if(SKBUILD)
  # A wheel holds no symbolic links, and shows no other library's symbols.
  set_property(TARGET trainfit_shared PROPERTY SOVERSION)
  target_link_options(trainfit_shared PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
  install(TARGETS trainfit_shared LIBRARY DESTINATION trainfit)
  install(TARGETS trainfit RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
  return()
endif()

foreach(example plan monitor)
  add_executable(example_${example} examples/${example}.c)
  target_link_libraries(example_${example} PRIVATE trainfit_shared)
endforeach()

add_executable(bench_timer bench/timer_overhead.c)
target_link_libraries(bench_timer PRIVATE trainfit_shared)

pkg_check_modules(OPENBLAS IMPORTED_TARGET openblas)
if(OPENBLAS_FOUND)
  add_library(example_mlp STATIC examples/mlp.c)
  target_link_libraries(example_mlp PUBLIC PkgConfig::OPENBLAS m)
  target_include_directories(example_mlp PUBLIC examples)
  add_executable(example_calibrate examples/calibrate.c)
  target_link_libraries(example_calibrate PRIVATE example_mlp trainfit_shared)
endif()

if(TRAINFIT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
