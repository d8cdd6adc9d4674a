enable_language(C)

# The program NAME.c prints NAME.txt.
function(kbest_add_c_sample target name)
  add_executable(${target} ${name}.c)
  target_link_libraries(${target} PRIVATE kbest::c)
  target_compile_options(${target} PRIVATE -pedantic -Wall -Wextra $<$<BOOL:${KBEST_WERROR}>:-Werror>)
  # Linking as C++ takes the flags that the library was built with, such as a sanitizer's.
  set_target_properties(${target} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF LINKER_LANGUAGE CXX
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

  if(KBEST_BUILD_TESTS)
    file(READ ${name}.txt expected)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${name}.txt)
    add_test(NAME sample.c.${name} COMMAND ${target})
    set_tests_properties(sample.c.${name} PROPERTIES LABELS sample PASS_REGULAR_EXPRESSION "^${expected}$")
  endif()
endfunction()

kbest_add_c_sample(kbest_c_sample decode_step)
kbest_add_c_sample(kbest_c_search_sample beam_search)
