# The C library, and what each shared library exports. Both are linked from the layers' objects.

# Links all of kbest's code, internal names included, into a target of this project.
function(kbest_link_objects target)
  get_target_property(libraries kbest LINK_LIBRARIES)
  target_sources(${target} PRIVATE
    $<TARGET_OBJECTS:kbest_device> $<TARGET_OBJECTS:kbest_tensor> $<TARGET_OBJECTS:kbest_source>
    $<TARGET_OBJECTS:kbest_c_functions> $<$<BOOL:${KBEST_CUDA}>:$<TARGET_OBJECTS:kbest_hopper>>)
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

# <kbest/export.h> marks our own API. This also hides the standard library's templates and CUDA's runtime.
if(BUILD_SHARED_LIBS)
  set(kbest_cpp_names "_ZN5kbest*" "_ZN[KRO]5kbest*" "_ZNK[RO]5kbest*" "_ZT[ISV]N5kbest*")
  kbest_export_only(kbest "kbest_*" ${kbest_cpp_names})
  if(KBEST_BUILD_TRANSLATE)
    kbest_export_only(kbest_translate ${kbest_cpp_names})
  endif()
endif()

add_library(kbest_c SHARED)
add_library(kbest::c ALIAS kbest_c)
kbest_link_objects(kbest_c)
if(KBEST_BUILD_TRANSLATE)
  target_link_libraries(kbest_c PRIVATE kbest_c_translator kbest_translate_objects)
endif()
kbest_export_only(kbest_c "kbest_*")
target_include_directories(kbest_c INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/bindings/c/include>")
# The C ABI only grows, so a new minor version keeps the SONAME.
set_target_properties(kbest_c PROPERTIES
  EXPORT_NAME c LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  KBEST_ADAPTER_DIR "${PROJECT_SOURCE_DIR}/bindings/niutensor")
if(NOT KBEST_INSTALL)
  set_target_properties(kbest_c PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
