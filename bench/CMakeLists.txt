# The benchmark's libraries, which the target kbest_bench builds, and the tuning tool. See docs/benchmarks.md.
include(native/Contender.cmake)
kbest_add_bench_module(operators native/operators.cpp native/maximum.cpp)
kbest_configure_target(bench_operators)
target_include_directories(bench_operators PRIVATE ${PROJECT_SOURCE_DIR}/source)
target_link_libraries(bench_operators PRIVATE kbest::kbest hwy::hwy OpenMP::OpenMP_CXX)
add_custom_target(kbest_bench DEPENDS bench_operators)

if(KBEST_BUILD_TRANSLATE)
  kbest_add_program(kbest_bench_translate native/translate.cpp kbest::translate)
endif()

if(KBEST_CUDA)
  kbest_add_contender(kbest native/kbest.cpp native/host_cost.cpp native/empty_kernel.cu)
  kbest_add_contender(floor native/floor.cu)
  kbest_add_contender(cub_sort native/cub_sort.cu)
  target_link_libraries(bench_kbest PRIVATE kbest::kbest)
  target_link_libraries(bench_floor PRIVATE kbest::kbest)

  foreach(target bench_kbest bench_floor bench_cub_sort)
    kbest_configure_target(${target})
    add_dependencies(kbest_bench ${target})
  endforeach()

  add_subdirectory(tune)
endif()

find_package(Python3 3.10 COMPONENTS Interpreter)
if(KBEST_BUILD_TESTS AND Python3_FOUND)
  # One test for each file, so that one that lacks PyTorch shows as skipped.
  set(folder ${PROJECT_SOURCE_DIR}/test/bench)
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/*_test.py)
  foreach(file IN LISTS files)
    string(REPLACE "_test.py" "" name bench.${file})
    add_test(NAME ${name} COMMAND Python3::Interpreter -B -m unittest discover -s ${folder} -p ${file}
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT KBEST_BENCH_LIBS=${PROJECT_BINARY_DIR}/contenders
      LABELS bench SKIP_REGULAR_EXPRESSION "OK \\(skipped=")
  endforeach()
endif()
