# Each program's parts are a library, so that the tests can call them.
function(kbest_add_sample_parts target)
  add_library(${target} STATIC ${ARGN})
  kbest_configure_target(${target})
  target_include_directories(${target} PUBLIC .)
  target_link_libraries(${target} PUBLIC kbest::kbest)
endfunction()

kbest_add_sample_parts(kbest_demo_parts demo/next_words.cpp demo/recording.cpp)
kbest_add_program(kbest_demo demo/main.cpp kbest_demo_parts)

kbest_add_program(kbest_example example.cpp kbest::kbest)
if(KBEST_BUILD_TRANSLATE)
  kbest_add_program(kbest_translate_tokens translate_tokens.cpp kbest::translate)
endif()

add_subdirectory(c)

if(KBEST_CUDA)
  add_subdirectory(block)
endif()
