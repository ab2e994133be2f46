# What `cmake --install` puts in place. No file holds the prefix, so that can be given at any time.
include(CMakePackageConfigHelpers)
set(generated ${PROJECT_BINARY_DIR}/generated)

set_target_properties(trainfit_shared PROPERTIES
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} EXPORT_NAME trainfit)
set_target_properties(trainfit_static PROPERTIES EXPORT_NAME static)
install(TARGETS trainfit)
install(TARGETS trainfit_shared trainfit_static EXPORT trainfit
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/trainfit.h TYPE INCLUDE)
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/trainfit)
configure_file(cmake/trainfit-config.cmake.in ${generated}/trainfit-config.cmake @ONLY)
write_basic_package_version_file(${generated}/trainfit-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(EXPORT trainfit NAMESPACE trainfit:: FILE trainfit-targets.cmake DESTINATION ${package_folder})
install(FILES ${generated}/trainfit-config.cmake ${generated}/trainfit-config-version.cmake
        DESTINATION ${package_folder})

# pkg-config finds the prefix from its file's own place, unless a folder was given as a whole path.
if(IS_ABSOLUTE ${CMAKE_INSTALL_LIBDIR})
  set(pc_prefix ${CMAKE_INSTALL_PREFIX})
else()
  file(RELATIVE_PATH upwards /prefix/${CMAKE_INSTALL_LIBDIR}/pkgconfig /prefix)
  string(REGEX REPLACE "/$" "" pc_prefix "\${pcfiledir}/${upwards}")
endif()
foreach(folder LIBDIR INCLUDEDIR)
  set(pc_${folder} ${CMAKE_INSTALL_${folder}})
  if(NOT IS_ABSOLUTE ${pc_${folder}})
    set(pc_${folder} "\${prefix}/${pc_${folder}}")
  endif()
endforeach()
list(JOIN static_needs " -l" pc_needs)
configure_file(cmake/trainfit.pc.in ${generated}/trainfit.pc @ONLY)
install(FILES ${generated}/trainfit.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(share ${CMAKE_INSTALL_DATADIR})
install(FILES cli/shells/trainfit.bash DESTINATION ${share}/bash-completion/completions RENAME trainfit)
install(FILES cli/shells/trainfit.zsh DESTINATION ${share}/zsh/site-functions RENAME _trainfit)
install(FILES cli/shells/trainfit.fish DESTINATION ${share}/fish/vendor_completions.d)

if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(WARNING "The program writes its own man page, and cannot run here, so there is none.")
else()
  set(manual ${generated}/trainfit.1)
  string(TIMESTAMP date %Y-%m-%d UTC) # which follows SOURCE_DATE_EPOCH
  add_custom_command(OUTPUT ${manual} DEPENDS trainfit
                     COMMAND trainfit --manual ${date} > ${manual}.part
                     COMMAND ${CMAKE_COMMAND} -E rename ${manual}.part ${manual})
  add_custom_target(manual ALL DEPENDS ${manual})
  install(FILES ${manual} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()
