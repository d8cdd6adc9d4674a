# Part of the install test: each shared library exports its API and nothing else.

function(read_exports result library)
  capture(listing "${built_CMAKE_NM}" --dynamic --defined-only --format=posix "${libdir}/${library}")
  string(REGEX REPLACE " [^\n]*" "" listing "${listing}")
  string(REPLACE "\n" ";" symbols "${listing}")
  list(SORT symbols)
  set(${result} "${symbols}" PARENT_SCOPE)
endfunction()

file(READ "${source}/bindings/c/include/kbest/c_api.h" operators)
file(READ "${source}/bindings/c/include/kbest/c_beam_search.h" search)
string(REGEX MATCHALL "kbest_[a-z_]+\\(" declared "${operators}${search}")
list(TRANSFORM declared REPLACE "\\(" "")
list(REMOVE_DUPLICATES declared)
list(SORT declared)

read_exports(exported libkbest_c.so)
if(NOT exported STREQUAL declared)
  message(FATAL_ERROR "libkbest_c.so exports\n  ${exported}\nbut its headers declare\n  ${declared}")
endif()
expect(0 "SONAME libkbest_c\\.so\\.0 " "${built_CMAKE_OBJDUMP}" -p "${libdir}/libkbest_c.so")

if(built_BUILD_SHARED_LIBS)
  read_exports(exported libkbest.so)
  list(REMOVE_ITEM exported ${declared})
  # Types, functions, constants and operators, but nothing of an inner namespace other than `detail`.
  list(FILTER exported EXCLUDE REGEX "^_Z(T[ISV])?NK?[RO]?5kbest([0-9]+(k?[A-Z]|_)|[a-z][a-zA-Z]|6detail)")
  if(exported)
    message(FATAL_ERROR "libkbest.so exports names that are not its API:\n  ${exported}")
  endif()

  # Nor what only a private header declares.
  read_exports(exported libkbest.so)
  list(FILTER exported INCLUDE REGEX "^_ZNK?5kbest(6detail)?[0-9]+(BlockCache|TensorAccess|UsedGPUs|Placement)")
  if(exported)
    message(FATAL_ERROR "libkbest.so exports internal names:\n  ${exported}")
  endif()
endif()
