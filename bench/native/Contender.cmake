# kbest_add_bench_module(name SOURCES...) makes bench_<name>, a module libbench_<name>.so for the driver to load.
function(kbest_add_bench_module name)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  add_library(bench_${name} MODULE ${here}/guard.cpp ${ARGN})
  target_include_directories(bench_${name} PRIVATE ${here} ${here}/../../tensor/include ${here}/../../device/include)
  # Each module has its own CUDA runtime and its own version of CUB, which must not bind to another's.
  target_link_options(bench_${name} PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic LINKER:--no-undefined
    $<$<CONFIG:Release>:LINKER:--strip-all>)
  set_target_properties(bench_${name} PROPERTIES
    CXX_VISIBILITY_PRESET hidden
    CUDA_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/contenders)
endfunction()

# The same for a TopK or a sampler that implements contender.h.
function(kbest_add_contender name)
  kbest_add_bench_module(${name} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/entry.cpp ${ARGN})
  target_link_libraries(bench_${name} PRIVATE CUDA::cudart_static)
endfunction()
