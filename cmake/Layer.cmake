# Gives a target of this project its language level and warnings.
function(kbest_configure_target target)
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_EXTENSIONS OFF CUDA_STANDARD 20 CUDA_STANDARD_REQUIRED ON)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_definitions(${target} PRIVATE KBEST_WITH_CUDA=$<BOOL:${KBEST_CUDA}>)
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wshadow>
    $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra>)
  if(KBEST_WERROR)
    target_compile_options(${target} PRIVATE
      $<$<COMPILE_LANGUAGE:CXX>:-Werror>
      $<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings -Xcompiler=-Werror>)
  endif()
endfunction()

# A program of one file and a library, in bin/ of the build folder.
function(kbest_add_program target main library)
  add_executable(${target} ${main})
  kbest_configure_target(${target})
  target_link_libraries(${target} PRIVATE ${library})
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
endfunction()

# Parsing the same headers again is most of the time of a small file. A compiler cache does better without this.
function(kbest_precompile target)
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    list(TRANSFORM ARGN REPLACE "^.+$" "$<$<COMPILE_LANGUAGE:CXX>:<\\0$<ANGLE-R>>" OUTPUT_VARIABLE headers)
    target_precompile_headers(${target} PRIVATE ${headers})
  endif()
endfunction()

# For objects that become part of a library, which exports only what its public headers mark.
function(kbest_configure_layer target)
  kbest_configure_target(${target})
  set_target_properties(${target} PROPERTIES
    CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON KBEST_IS_LAYER ON)
endfunction()

# A C++ library for layers to fill, which users link as kbest::<name>.
function(kbest_add_library target name)
  add_library(${target})
  add_library(kbest::${name} ALIAS ${target})
  target_compile_features(${target} PUBLIC cxx_std_20)
  # Before 1.0, a minor version may change the ABI.
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name}
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endfunction()

# kbest_add_layer(name [BELOW layer] [INTO library] SOURCES ... [CUDA_SOURCES ...] [NO_CUDA_SOURCES ...] [LINK ...])
# Makes the OBJECT library kbest_<name> from this folder, and adds its objects and headers to kbest, or to another
# library.
function(kbest_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "BELOW;INTO" "SOURCES;CUDA_SOURCES;NO_CUDA_SOURCES;LINK")
  if(NOT arg_INTO)
    set(arg_INTO kbest)
  endif()
  set(layer kbest_${name})
  add_library(${layer} OBJECT ${arg_SOURCES})
  kbest_configure_layer(${layer})
  kbest_precompile(${layer} algorithm array atomic cmath functional map memory memory_resource mutex optional
    ostream span string variant vector)
  target_include_directories(${layer} PUBLIC include PRIVATE .)
  if(arg_BELOW)
    target_link_libraries(${layer} PUBLIC kbest_${arg_BELOW})
  endif()
  # The CUDA runtime is static, so only kbest itself may link it.
  if(KBEST_CUDA AND arg_INTO STREQUAL "kbest")
    target_sources(${layer} PRIVATE ${arg_CUDA_SOURCES})
    list(APPEND arg_LINK CUDA::cudart_static)
  else()
    target_sources(${layer} PRIVATE ${arg_NO_CUDA_SOURCES})
  endif()
  target_link_libraries(${layer} PRIVATE ${arg_LINK})

  file(GLOB_RECURSE headers CONFIGURE_DEPENDS include/*.h include/*.cuh)
  target_sources(${arg_INTO} PRIVATE $<TARGET_OBJECTS:${layer}>
    PUBLIC FILE_SET HEADERS BASE_DIRS "${CMAKE_CURRENT_SOURCE_DIR}/include" FILES ${headers})
  target_link_libraries(${arg_INTO} PRIVATE ${arg_LINK})
endfunction()
