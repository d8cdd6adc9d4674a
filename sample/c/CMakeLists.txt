enable_language(C)

add_executable(kbest_c_sample decode_step.c)
target_link_libraries(kbest_c_sample PRIVATE kbest::c)
target_compile_options(kbest_c_sample PRIVATE -pedantic -Wall -Wextra $<$<BOOL:${KBEST_WERROR}>:-Werror>)
# Linking as C++ takes the flags that the library was built with, such as a sanitizer's.
set_target_properties(kbest_c_sample PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF LINKER_LANGUAGE CXX
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

if(KBEST_BUILD_TESTS)
  file(READ expected.txt expected)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS expected.txt)
  add_test(NAME sample.c COMMAND kbest_c_sample)
  set_tests_properties(sample.c PROPERTIES LABELS sample PASS_REGULAR_EXPRESSION "^${expected}$")
endif()
