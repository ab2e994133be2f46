# A script: gives every global name in ARCHIVE but the public ones a prefix, using NM and OBJCOPY.

function(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output RESULT_VARIABLE failed)
  if(failed)
    file(REMOVE ${ARCHIVE})
    message(FATAL_ERROR "${ARGV0} failed on ${ARCHIVE}: ${failed}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

# GCC's intermediate code would bring the names back, and suits only one version of it.
run(${OBJCOPY} --wildcard --remove-section=.gnu.lto_* --remove-section=.gnu.debuglto_* ${ARCHIVE})
run(${NM} --extern-only --defined-only ${ARCHIVE})
string(REGEX MATCHALL " [A-Z] [A-Za-z][A-Za-z0-9_]*\n" names "${output}")
list(FILTER names EXCLUDE REGEX " trainfit_")
list(REMOVE_DUPLICATES names)
list(TRANSFORM names REPLACE " . (.*)\n" "\\1 trainfit_internal_\\1\n")
file(WRITE ${ARCHIVE}.names ${names})
run(${OBJCOPY} --redefine-syms=${ARCHIVE}.names ${ARCHIVE})
