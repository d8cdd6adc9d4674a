kbest_add_program(kbest_decode main.cpp kbest::kbest)
target_sources(kbest_decode PRIVATE model.cpp)
target_include_directories(kbest_decode PRIVATE ..)

# The program checks each hypothesis against the model before it prints it, so the last line vouches for all.
if(KBEST_BUILD_TESTS)
  add_test(NAME sample.decode COMMAND kbest_decode)
  set_tests_properties(sample.decode PROPERTIES LABELS sample PASS_REGULAR_EXPRESSION
    "on a warm roof.*the best way home.*-1.75  a bird sings in the old tree.*-4.16  a bird sings in [a-z ]*\\.\n$")
endif()
