add_executable(kbest_sample_test demo_test.cpp readme_test.cpp ../support/reference.cpp)
kbest_configure_target(kbest_sample_test)
target_compile_definitions(kbest_sample_test PRIVATE KBEST_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(kbest_sample_test PRIVATE kbest_demo_parts kbest_test_main)

include(GoogleTest)
gtest_discover_tests(kbest_sample_test TEST_PREFIX sample. DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
  PROPERTIES LABELS sample)

add_test(NAME sample.example COMMAND kbest_example)
add_test(NAME sample.demo COMMAND kbest_demo "${PROJECT_SOURCE_DIR}/sample/demo/t5-small")
set_tests_properties(sample.example PROPERTIES LABELS sample PASS_REGULAR_EXPRESSION "^best: 7 at index 1\n$")
set_tests_properties(sample.demo PROPERTIES LABELS sample PASS_REGULAR_EXPRESSION "Wir suchen die besten Worte")
