# Every build compiles the fuzzer, and one with libFuzzer links it.
if(KBEST_SANITIZE MATCHES "fuzzer")
  add_executable(kbest_npy_fuzzer npy_fuzzer.cpp)
  target_link_options(kbest_npy_fuzzer PRIVATE -fsanitize=fuzzer)
else()
  add_library(kbest_npy_fuzzer OBJECT npy_fuzzer.cpp)
endif()
add_executable(kbest_npy_seeds npy_seeds.cpp)

foreach(target kbest_npy_fuzzer kbest_npy_seeds)
  kbest_configure_target(${target})
  target_include_directories(${target} PRIVATE ../..)
endforeach()
target_link_libraries(kbest_npy_seeds PRIVATE kbest_device)
# The reader needs only the two lower layers, so the operators are not built.
target_link_libraries(kbest_npy_fuzzer PRIVATE kbest_tensor kbest_device)
