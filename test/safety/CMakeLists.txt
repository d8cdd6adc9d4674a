# The checks of test/safety/README.md. ctest runs their quick sizes, and ./run the full ones.
add_subdirectory(fuzz)

add_library(kbest_operator_table STATIC inputs.cpp operators.cpp)
kbest_configure_target(kbest_operator_table)
target_link_libraries(kbest_operator_table PUBLIC kbest_test_support)

string(COMPARE NOTEQUAL "${KBEST_SANITIZE}" "" is_sanitized)
target_sources(kbest_safety_test PRIVATE failing_allocations.cpp)
target_include_directories(kbest_safety_test PRIVATE ${PROJECT_SOURCE_DIR}/device)
set_source_files_properties(process_test.cpp DIRECTORY .. PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_DEFINITIONS KBEST_IS_SANITIZED=${is_sanitized})
target_link_libraries(kbest_safety_test PRIVATE kbest_operator_table OpenMP::OpenMP_CXX)

add_executable(kbest_check check_main.cpp churn.cpp differential.cpp huge.cpp random_case.cpp requests.cpp
  scaling.cpp stress.cpp)
kbest_configure_target(kbest_check)
target_include_directories(kbest_check PRIVATE ${PROJECT_SOURCE_DIR}/source)
target_link_libraries(kbest_check PRIVATE kbest_operator_table hwy::hwy OpenMP::OpenMP_CXX)
kbest_link_internals(kbest_check)
set_source_files_properties(churn.cpp requests.cpp PROPERTIES COMPILE_DEFINITIONS KBEST_IS_SANITIZED=${is_sanitized})

foreach(device IN ITEMS Cpu Gpu)
  set(on device=$<IF:$<STREQUAL:${device},Cpu>,-1,0>)
  add_test(NAME safety.${device}/differential
    COMMAND kbest_check differential ${on} cases=6000 threads=2 paths=$<BOOL:${KBEST_COUNT_PATHS}>)
  add_test(NAME safety.${device}/stress COMMAND kbest_check stress ${on})
  add_test(NAME safety.${device}/batches COMMAND kbest_check huge ${on} elements=3000000)
  add_test(NAME safety.${device}/churn COMMAND kbest_check churn ${on})
  add_test(NAME safety.${device}/requests COMMAND kbest_check requests ${on})
  set_tests_properties(safety.${device}/differential safety.${device}/stress safety.${device}/batches safety.${device}/churn
    safety.${device}/requests PROPERTIES SKIP_RETURN_CODE 77 LABELS safety)
endforeach()

if(KBEST_CUDA)
  target_sources(kbest_check PRIVATE busy_gpu.cu)

  find_package(Python COMPONENTS Interpreter)
  if(Python_Interpreter_FOUND AND CMAKE_EXPORT_COMPILE_COMMANDS)
    add_test(NAME safety.ptx COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/ptx_rules.py ${CMAKE_BINARY_DIR}
      fold/cumsum/cuda/scan.cu topk/cuda/block_radix.cu matmul/dense/cuda/sm90a/warpgroups.cu)
    set_tests_properties(safety.ptx PROPERTIES LABELS safety)
  endif()

  # It links the layers' objects, so that it has every kernel whether or not anything calls it.
  add_executable(kbest_kernel_cases kernel_cases.cpp launch_log.cpp model_cases.cpp)
  kbest_configure_target(kbest_kernel_cases)
  target_include_directories(kbest_kernel_cases PRIVATE ${PROJECT_SOURCE_DIR}/source)
  kbest_link_objects(kbest_kernel_cases)
  target_link_libraries(kbest_kernel_cases PRIVATE kbest_operator_table)
  foreach(function __cudaRegisterFunction cudaLaunchKernelExC cudaLaunchKernel __cudaGetKernel __cudaLaunchKernel
      cudaGraphAddKernelNode)
    target_link_options(kbest_kernel_cases PRIVATE LINKER:--wrap=${function})
  endforeach()
endif()
