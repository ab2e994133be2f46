cmake_minimum_required(VERSION 3.18)
project(trainfit VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Whether a training run fits on a GPU, how long it takes, and what it costs")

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

# The simulator is many small calls between files. Fat objects keep the archive usable without LTO;
# a wheel has no archive, and would compile everything twice for nothing.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_BUILD_TYPE STREQUAL Release AND NOT TRAINFIT_SANITIZE)
  add_compile_options(-flto=auto $<$<NOT:$<BOOL:${SKBUILD}>>:-ffat-lto-objects>)
  add_link_options(-flto=auto)
endif()

find_package(PkgConfig)
set(yaml_packages "libyaml-dev (Debian), libyaml-devel (Fedora), libyaml (Homebrew) or yaml (conda-forge)")
if(SKBUILD OR TRAINFIT_UNPACKED)
  include(cmake/wheel_libraries.cmake)
else()
  pkg_check_modules(JSON_C REQUIRED json-c>=0.15)
  pkg_check_modules(YAML yaml-0.1)
  if(NOT YAML_FOUND)
    message(FATAL_ERROR "trainfit needs libyaml's headers to build: install ${yaml_packages}.")
  endif()
endif()
find_package(Iconv REQUIRED)
find_package(Threads REQUIRED)

include(cmake/embed.cmake)
embed_text(data/gpus.csv data_gpus gpus_source)
embed_text(data/models.csv data_models models_source)
embed_text(data/aliases.csv data_aliases aliases_source)
embed_text(data/page.css data_page_css page_css_source)
embed_text(data/dry_run_startup.py data_dry_run_startup startup_source)
file(GLOB key_tables CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} data/keys/*.csv)
foreach(table ${key_tables})
  get_filename_component(tool ${table} NAME_WE)
  string(MAKE_C_IDENTIFIER keys_${tool} symbol)
  embed_text(${table} ${symbol} table_source)
  list(APPEND key_sources ${table_source})
endforeach()

include(cmake/preload.cmake)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS core/*.c host/*.c)
add_library(trainfit_objects OBJECT ${library_sources} ${gpus_source} ${models_source}
            ${aliases_source} ${page_css_source} ${startup_source} ${key_sources} ${preload_source})
target_include_directories(trainfit_objects PUBLIC include core .)
target_include_directories(trainfit_objects SYSTEM PUBLIC ${JSON_C_INCLUDE_DIRS} ${YAML_INCLUDE_DIRS})
target_compile_definitions(trainfit_objects PRIVATE TRAINFIT_VERSION="${PROJECT_VERSION}")

set(system_libraries ${JSON_C_LINK_LIBRARIES} ${YAML_LINK_LIBRARIES} Iconv::Iconv Threads::Threads
    ${CMAKE_DL_LIBS} m)

# trainfit_core has every symbol, for the program and the tests, and is not installed.
add_library(trainfit_core STATIC $<TARGET_OBJECTS:trainfit_objects>)
add_library(trainfit_shared SHARED $<TARGET_OBJECTS:trainfit_objects>)
foreach(library trainfit_core trainfit_shared)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE ${system_libraries})
endforeach()
set_target_properties(trainfit_shared PROPERTIES OUTPUT_NAME trainfit)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
foreach(shell bash zsh fish)
  embed_text(cli/shells/trainfit.${shell} completion_${shell} script_source)
  list(APPEND cli_sources ${script_source})
endforeach()
add_executable(trainfit ${cli_sources})
target_link_libraries(trainfit PRIVATE trainfit_core)

if(SKBUILD)
  # A wheel holds no symbolic links, so no SOVERSION, and shows no other library's symbols.
  target_link_options(trainfit_shared PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
  install(TARGETS trainfit_shared LIBRARY DESTINATION trainfit)
  install(TARGETS trainfit RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
  return()
endif()

include(cmake/static_library.cmake)
include(cmake/install.cmake)
include(cmake/deb.cmake)

foreach(example plan monitor)
  add_executable(example_${example} examples/${example}.c)
  target_link_libraries(example_${example} PRIVATE trainfit_shared)
endforeach()

add_executable(bench_timer bench/timer_overhead.c)
target_link_libraries(bench_timer PRIVATE trainfit_shared)

add_executable(bench_fit_time EXCLUDE_FROM_ALL bench/fit_time/fit.c bench/fit_time/measurements.c)
target_include_directories(bench_fit_time PRIVATE core .)
target_include_directories(bench_fit_time SYSTEM PRIVATE ${JSON_C_INCLUDE_DIRS})
target_link_libraries(bench_fit_time PRIVATE trainfit_core)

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
