# Run by CPack on the files of a package, to put them as Debian has them.
if(NOT CPACK_GENERATOR STREQUAL DEB)
  return()
endif()
set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)

file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
if(EXISTS ${share}/man/man1/trainfit.1)
  execute_process(COMMAND gzip -9n ${share}/man/man1/trainfit.1 COMMAND_ERROR_IS_FATAL ANY)
endif()
file(REMOVE ${share}/doc/trainfit/LICENSE)
file(COPY ${CMAKE_CURRENT_LIST_DIR}/copyright DESTINATION ${share}/doc/trainfit
     FILE_PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
