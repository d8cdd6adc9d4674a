# Each program's parts are a library, so that the tests can call them.
function(kbest_add_sample_parts target)
  add_library(${target} STATIC ${ARGN})
  kbest_configure_target(${target})
  target_include_directories(${target} PUBLIC .)
  target_link_libraries(${target} PUBLIC kbest::kbest)
endfunction()

function(kbest_add_sample_program target main library)
  add_executable(${target} ${main})
  kbest_configure_target(${target})
  target_link_libraries(${target} PRIVATE ${library})
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
endfunction()

kbest_add_sample_parts(kbest_command_parts
  command/command.cpp command/device_list.cpp command/signals.cpp command/table.cpp command/topk_request.cpp)
# Optimising the parser of options takes ten seconds, and gains nothing.
set_source_files_properties(command/command.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_compile_definitions(kbest_command_parts PRIVATE KBEST_VERSION="${PROJECT_VERSION}")
target_link_libraries(kbest_command_parts PRIVATE CLI11::CLI11 OpenMP::OpenMP_CXX)
kbest_add_sample_program(kbest_command command/main.cpp kbest_command_parts)
set_target_properties(kbest_command PROPERTIES OUTPUT_NAME kbest)

kbest_add_sample_parts(kbest_demo_parts demo/next_words.cpp demo/recording.cpp)
kbest_add_sample_program(kbest_demo demo/main.cpp kbest_demo_parts)

kbest_add_sample_program(kbest_example example.cpp kbest::kbest)
add_subdirectory(decode)

add_subdirectory(c)

if(KBEST_CUDA)
  add_subdirectory(block)
endif()
