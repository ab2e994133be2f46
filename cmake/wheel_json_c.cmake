# Finds json-c for a wheel, which carries its own copy so that it needs none where it is installed.
pkg_check_modules(JSON_C json-c>=0.15)
set(json_c_root "")
if(NOT JSON_C_FOUND)
  set(json_c_root ${PROJECT_BINARY_DIR}/json-c)
  message(STATUS "Unpacking Debian's json-c into the build folder")
  execute_process(COMMAND sh ${PROJECT_SOURCE_DIR}/scripts/unpack-package libjson-c-dev ${json_c_root}
                  RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "trainfit needs json-c's headers to build: install libjson-c-dev (Debian), "
                        "json-c-devel (Fedora) or json-c (Homebrew, conda-forge).")
  endif()
  set(JSON_C_INCLUDE_DIRS ${json_c_root}/usr/include/json-c)
  set(JSON_C_LIBDIR ${json_c_root}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
endif()

if(EXISTS ${JSON_C_LIBDIR}/libjson-c.a)
  set(JSON_C_LINK_LIBRARIES ${JSON_C_LIBDIR}/libjson-c.a)
  # Its licence asks that the notice go with every copy.
  install(FILES ${json_c_root}/usr/share/doc/libjson-c-dev/copyright OPTIONAL
          DESTINATION ${SKBUILD_METADATA_DIR}/licenses RENAME json-c.txt)
else()
  message(WARNING "There is no static json-c here, so this wheel needs the system's.")
endif()
