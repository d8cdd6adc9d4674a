# The C library, and what each shared library exports. Both are linked from the layers' objects.

# Links all of kbest's code, internal names included, into a target of this project.
function(kbest_link_objects target)
  get_target_property(libraries kbest LINK_LIBRARIES)
  target_sources(${target} PRIVATE
    $<TARGET_OBJECTS:kbest_device> $<TARGET_OBJECTS:kbest_tensor> $<TARGET_OBJECTS:kbest_source>)
  target_link_libraries(${target} PRIVATE ${libraries})
endfunction()

# For a test or a tool that links kbest::kbest and also calls names that a shared kbest hides.
function(kbest_link_internals target)
  if(BUILD_SHARED_LIBS)
    kbest_link_objects(${target})
  endif()
endfunction()

# Hides every symbol of a shared library but those that match a pattern.
function(kbest_export_only target)
  list(JOIN ARGN ";\n    " patterns)
  set(script "${PROJECT_BINARY_DIR}/${target}.map")
  file(CONFIGURE OUTPUT "${script}" CONTENT "{\n  global:\n    @patterns@;\n  local: *;\n};\n" @ONLY)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS "${script}")
  # Unloading is not safe: pools, threads' destructors and OpenMP's workers outlive it.
  target_link_options(${target} PRIVATE "LINKER:--version-script=${script}" LINKER:-z,nodelete)
endfunction()

# Sets `result` to the mangled starts of the C++ API's symbols. That API is the functions and classes that the
# public headers declare at namespace scope, where no line is indented.
function(kbest_public_symbols result)
  get_target_property(headers kbest HEADER_SET)
  list(FILTER headers INCLUDE REGEX "\\.h$")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})

  set(patterns "_ZN5kbest[a-z][a-zA-Z]*") # operators, such as <<
  foreach(header IN LISTS headers)
    file(READ "${header}" text)
    string(REGEX REPLACE "\n[ /#][^\n]*" "" text "\n${text}")
    string(REGEX MATCHALL "(class|struct) [A-Za-z0-9]+ [{:]|[ \n][A-Z_][A-Za-z0-9_]*\\(" declarations "${text}")
    foreach(declaration IN LISTS declarations)
      string(REGEX MATCH "[A-Z_][A-Za-z0-9_]*" name "${declaration}")
      string(LENGTH "${name}" length)
      set(starts N5kbest N5kbest6detail)
      if(declaration MATCHES "^(class|struct)")
        # Also const and ref-qualified members, type information and virtual tables.
        list(APPEND starts "N[KRO]5kbest" "NK[RO]5kbest" "T[ISV]N5kbest")
      endif()
      list(TRANSFORM starts REPLACE ".+" "_Z\\0${length}${name}*")
      list(APPEND patterns ${starts})
    endforeach()
  endforeach()
  list(REMOVE_DUPLICATES patterns)
  set(${result} ${patterns} PARENT_SCOPE)
endfunction()

if(BUILD_SHARED_LIBS)
  kbest_public_symbols(kbest_patterns)
  kbest_export_only(kbest "kbest_*" ${kbest_patterns})
endif()

add_library(kbest_c SHARED)
add_library(kbest::c ALIAS kbest_c)
kbest_link_objects(kbest_c)
kbest_export_only(kbest_c "kbest_*")
target_include_directories(kbest_c INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/source/include>")
# The C ABI only grows, so a new minor version keeps the SONAME.
set_target_properties(kbest_c PROPERTIES
  EXPORT_NAME c LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  KBEST_NIUTENSOR_ADAPTER "${PROJECT_SOURCE_DIR}/source/niutensor/niutensor_adapter.cpp")
if(NOT KBEST_INSTALL)
  set_target_properties(kbest_c PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
