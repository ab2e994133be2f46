# The static library that is installed, none of whose names can clash with one in the user's program.
if(APPLE) # which has no objcopy, but whose linker makes names local as it joins objects
  set(joined ${PROJECT_BINARY_DIR}/generated/trainfit${CMAKE_C_OUTPUT_EXTENSION})
  separate_arguments(c_flags UNIX_COMMAND "${CMAKE_C_FLAGS}")
  add_custom_command(OUTPUT ${joined}
    COMMAND ${CMAKE_C_COMPILER} ${c_flags} -fno-lto -r -nostdlib -o ${joined} ${library_objects}
    DEPENDS trainfit_core ${library_objects} COMMAND_EXPAND_LISTS VERBATIM)
  add_library(trainfit_static STATIC ${joined})
else()
  # The objects stay apart, so that a program links only those that it uses.
  add_library(trainfit_static STATIC ${library_objects})
  add_custom_command(TARGET trainfit_static POST_BUILD
    COMMAND ${CMAKE_COMMAND} -DARCHIVE=$<TARGET_FILE:trainfit_static> -DNM=${CMAKE_NM}
            -DOBJCOPY=${CMAKE_OBJCOPY} -P ${CMAKE_CURRENT_LIST_DIR}/prefix_symbols.cmake VERBATIM)
endif()
set_target_properties(trainfit_static PROPERTIES OUTPUT_NAME trainfit LINKER_LANGUAGE C)
target_include_directories(trainfit_static INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
foreach(library ${shared_libraries} ${system_libraries})
  target_link_libraries(trainfit_static INTERFACE $<BUILD_INTERFACE:${library}>)
endforeach()

# The same by name, for the machine that it is installed on.
set(static_needs yaml csv utf8proc pthread ${CMAKE_DL_LIBS} m)
if(YYJSON_FOUND)
  list(PREPEND static_needs yyjson)
endif()
if(NOT Iconv_IS_BUILT_IN)
  list(APPEND static_needs iconv)
endif()
