# Run by ctest: registers each GoogleTest suite of a program as one test.
# A process per case would start CUDA thousands of times, and a process per program would hide the skips.
function(kbest_add_suites layer program)
  execute_process(COMMAND "${program}" --gtest_list_tests OUTPUT_VARIABLE listing RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    add_test(${layer} "${program}") # fails, and shows why
    return()
  endif()

  string(REGEX MATCHALL "\n[A-Za-z0-9_/]+\\." suites "\n${listing}")
  foreach(suite IN LISTS suites)
    string(REGEX REPLACE "[\n.]" "" suite "${suite}")
    add_test(${layer}.${suite} "${program}" --gtest_filter=${suite}.* --exit-77-on-skip)
    set_tests_properties(${layer}.${suite} PROPERTIES SKIP_RETURN_CODE 77 LABELS ${layer})
  endforeach()
endfunction()
