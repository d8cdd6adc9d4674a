# Assertions are slow to optimise and gain nothing from it. The library under test keeps its own flags.
add_compile_options($<$<AND:$<COMPILE_LANGUAGE:CXX>,$<NOT:$<CONFIG:Debug>>>:-O1>)

option(KBEST_UNITY_TESTS "Compile test files in batches, which is quicker once and slower after each edit" ON)

add_library(kbest_test_main STATIC support/devices.cpp support/main.cpp support/numbers.cpp)
kbest_configure_target(kbest_test_main)
target_include_directories(kbest_test_main PUBLIC .)
target_link_libraries(kbest_test_main PUBLIC kbest::kbest GTest::gmock GTest::gtest Threads::Threads)
if(KBEST_CUDA)
  target_link_libraries(kbest_test_main PUBLIC CUDA::cudart_static)
endif()

add_library(kbest_test_support OBJECT support/data.cpp support/reference.cpp support/tensors.cpp support/topk_case.cpp)
kbest_configure_target(kbest_test_support)
target_include_directories(kbest_test_support PRIVATE ${PROJECT_SOURCE_DIR}/source)
target_link_libraries(kbest_test_support PUBLIC kbest_test_main)

# Builds kbest_<layer>_test from the *_test files in that folder. They may include the layer's private headers.
function(kbest_add_layer_test layer)
  set(patterns ${layer}/*_test.cpp)
  if(KBEST_CUDA)
    list(APPEND patterns ${layer}/*_test.cu)
  endif()
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  if(NOT sources)
    return()
  endif()

  set(target kbest_${layer}_test)
  add_executable(${target} ${sources} ${ARGN})
  kbest_configure_target(${target})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/${layer})
  target_link_libraries(${target} PRIVATE kbest_test_main)
  kbest_link_internals(${target})
  if(NOT KBEST_UNITY_TESTS)
    kbest_precompile(${target} gmock/gmock.h kbest/kbest.h)
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${KBEST_UNITY_TESTS} UNITY_BUILD_BATCH_SIZE 12)

  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target})
  file(GENERATE OUTPUT ${script}-$<CONFIG>.cmake CONTENT
    "include([[${CMAKE_CURRENT_SOURCE_DIR}/support/AddSuites.cmake]])
     kbest_add_suites(${layer} [[$<TARGET_FILE:${target}>]])\n")
  if(CMAKE_CONFIGURATION_TYPES)
    file(WRITE ${script}.cmake "include(\"${script}-\${CTEST_CONFIGURATION_TYPE}.cmake\")\n")
    set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${script}.cmake)
  else()
    set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${script}-${CMAKE_BUILD_TYPE}.cmake)
  endif()
endfunction()

kbest_add_layer_test(device)
kbest_add_layer_test(tensor)
kbest_add_layer_test(source)
kbest_add_layer_test(bindings)
kbest_add_layer_test(safety)
# The CPU tests switch Highway targets and open parallel regions.
target_link_libraries(kbest_source_test PRIVATE kbest_test_support hwy::hwy OpenMP::OpenMP_CXX)
target_link_libraries(kbest_bindings_test PRIVATE kbest_test_support)

if(KBEST_BUILD_TRANSLATE)
  kbest_add_layer_test(translate translate/tiny_folder.cpp)
  target_link_libraries(kbest_translate_test PRIVATE kbest_c_translator kbest_translate_objects nlohmann_json::nlohmann_json)
  target_compile_definitions(kbest_translate_test PRIVATE KBEST_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  if(KBEST_BUILD_SAMPLES)
    add_dependencies(kbest_translate_test kbest_translate_tokens)
    target_compile_definitions(kbest_translate_test PRIVATE KBEST_SAMPLE="$<TARGET_FILE:kbest_translate_tokens>")
  endif()
endif()

# Those that differ without CUDA stay out of the batches, so that a compiler cache can share them.
set_source_files_properties(source/topk_context_test.cpp source/topk_cuda_shapes_test.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# This one chooses its own Highway target, which it must do before any other file's headers.
set_source_files_properties(source/emulated_vectors_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

include(device/AddStandIns.cmake)
include(niutensor/AddTests.cmake)
add_subdirectory(package)
if(KBEST_BUILD_SAMPLES)
  kbest_add_layer_test(command)
  target_link_libraries(kbest_command_test PRIVATE kbest_command_parts)
  target_compile_definitions(kbest_command_test PRIVATE KBEST_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  add_subdirectory(sample)
endif()
add_subdirectory(safety)
