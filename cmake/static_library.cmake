# The static library that is installed. Its objects are joined into one, in which every name but the
# public ones is local, so that none can clash with a name in the user's program.
set(joined ${PROJECT_BINARY_DIR}/generated/trainfit${CMAKE_C_OUTPUT_EXTENSION})
separate_arguments(c_flags UNIX_COMMAND "${CMAKE_C_FLAGS}")
if(APPLE)
  set(hide_names ${CMAKE_COMMAND} -E true) # its linker does so as it joins
else()
  # GCC's intermediate code would bring the names back, and suits only one version of it.
  set(hide_names ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=trainfit_*
      --remove-section=.gnu.lto_* --remove-section=.gnu.debuglto_* ${joined})
endif()
add_custom_command(OUTPUT ${joined}
  COMMAND ${CMAKE_C_COMPILER} ${c_flags} -fno-lto -r -nostdlib -o ${joined}
          $<TARGET_OBJECTS:trainfit_objects>
  COMMAND ${hide_names}
  DEPENDS trainfit_objects $<TARGET_OBJECTS:trainfit_objects>
  COMMAND_EXPAND_LISTS VERBATIM)

add_library(trainfit_static STATIC ${joined})
set_target_properties(trainfit_static PROPERTIES OUTPUT_NAME trainfit LINKER_LANGUAGE C)
target_include_directories(trainfit_static INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
foreach(library ${system_libraries})
  target_link_libraries(trainfit_static INTERFACE $<BUILD_INTERFACE:${library}>)
endforeach()

# The same by name, for the machine that it is installed on.
set(static_needs json-c yaml pthread ${CMAKE_DL_LIBS} m)
if(NOT Iconv_IS_BUILT_IN)
  list(APPEND static_needs iconv)
endif()
