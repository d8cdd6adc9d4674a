# Each program checks its own answer, and exits with 77 when there is no GPU.
foreach(piece shared_layout reduce scan)
  kbest_add_program(kbest_block_${piece} ${piece}.cu kbest::kbest)
  if(KBEST_BUILD_TESTS)
    add_test(NAME sample.block_${piece} COMMAND kbest_block_${piece})
    set_tests_properties(sample.block_${piece} PROPERTIES LABELS sample SKIP_RETURN_CODE 77)
  endif()
endforeach()
