# Builds preload/ as a shared object, and sets preload_source to a source that holds its bytes.
# Where it cannot work there are no bytes, and the library refuses to confine a command.
include(CheckCSourceCompiles)
check_c_source_compiles("
#include <stdio.h>
#if !defined __linux__ || !defined __GLIBC__ || !defined __LP64__
#error
#endif
int main(void) { return 0; }" TRAINFIT_CAN_PRELOAD)

set(preload_source ${PROJECT_BINARY_DIR}/generated/preload.c)
set(embed_script ${PROJECT_SOURCE_DIR}/cmake/embed_bytes.cmake)
if(TRAINFIT_CAN_PRELOAD)
  file(GLOB preload_sources CONFIGURE_DEPENDS preload/*.c)
  add_library(trainfit_preload MODULE ${preload_sources})
  target_include_directories(trainfit_preload PRIVATE .)
  target_compile_definitions(trainfit_preload PRIVATE _GNU_SOURCE)
  # It is loaded into other people's programs, so it takes no sanitizer. Its dlopen needs -O2.
  set(plain -fno-lto -fno-sanitize=all)
  target_compile_options(trainfit_preload PRIVATE ${plain} -O2 -U_FORTIFY_SOURCE
                         -U_FILE_OFFSET_BITS -U_TIME_BITS)
  target_link_options(trainfit_preload PRIVATE ${plain} -s LINKER:-z,now,-z,defs)
  target_link_libraries(trainfit_preload PRIVATE ${CMAKE_DL_LIBS})
  set(preload_target trainfit_preload)
  set(preload_file $<TARGET_FILE:trainfit_preload>)
endif()
add_custom_command(OUTPUT ${preload_source}
  COMMAND ${CMAKE_COMMAND} -DINPUT=${preload_file} -DOUTPUT=${preload_source} -DNAME=preload
          -P ${embed_script}
  DEPENDS ${preload_target} ${embed_script} VERBATIM)
