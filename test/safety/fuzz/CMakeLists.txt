# The reader needs only the two lower layers, so the operators are not built.
foreach(program npy_fuzzer npy_seeds)
  add_executable(kbest_${program} ${program}.cpp)
  kbest_configure_target(kbest_${program})
  target_include_directories(kbest_${program} PRIVATE ../..)
  target_link_libraries(kbest_${program} PRIVATE kbest_tensor kbest_device)
endforeach()
target_link_options(kbest_npy_fuzzer PRIVATE -fsanitize=fuzzer)
