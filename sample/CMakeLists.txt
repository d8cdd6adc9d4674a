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

add_subdirectory(command)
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
