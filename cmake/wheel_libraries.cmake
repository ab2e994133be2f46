# Finds json-c and libyaml for a wheel, which carries its own copies so that it needs none where it
# is installed. `name` is as in lib<name>.a; `headers` is the folder inside Debian's package.
# TRAINFIT_UNPACKED names a folder that has both packages already, as `scripts/gpu-check --prepare`
# leaves them; then the build needs no network and no pkg-config.
macro(carry_library prefix module name headers packages)
  pkg_check_modules(${prefix} ${module})
  set(root "")
  if(TRAINFIT_UNPACKED)
    set(root ${TRAINFIT_UNPACKED}/${name})
    if(NOT EXISTS ${root}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/lib${name}.a)
      message(FATAL_ERROR "${root} has no lib${name}.a for ${CMAKE_SYSTEM_PROCESSOR}.")
    endif()
  elseif(NOT ${prefix}_FOUND)
    set(root ${PROJECT_BINARY_DIR}/${name})
    message(STATUS "Unpacking Debian's lib${name}-dev into the build folder")
    execute_process(COMMAND sh ${PROJECT_SOURCE_DIR}/scripts/unpack-package lib${name}-dev ${root}
                    RESULT_VARIABLE failed)
    if(failed)
      message(FATAL_ERROR "trainfit needs lib${name}'s headers to build: install ${packages}.")
    endif()
  endif()
  if(root)
    set(${prefix}_INCLUDE_DIRS ${root}/${headers})
    set(${prefix}_LIBDIR ${root}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
  endif()

  if(EXISTS ${${prefix}_LIBDIR}/lib${name}.a)
    set(${prefix}_LINK_LIBRARIES ${${prefix}_LIBDIR}/lib${name}.a)
    # Its licence asks that the notice go with every copy.
    install(FILES ${root}/usr/share/doc/lib${name}-dev/copyright OPTIONAL
            DESTINATION ${SKBUILD_METADATA_DIR}/licenses RENAME ${name}.txt)
  else()
    message(WARNING "There is no static lib${name} here, so this wheel needs the system's.")
  endif()
endmacro()

carry_library(JSON_C json-c>=0.15 json-c usr/include/json-c
              "libjson-c-dev (Debian), json-c-devel (Fedora) or json-c (Homebrew, conda-forge)")
carry_library(YAML yaml-0.1 yaml usr/include "${yaml_packages}")
