file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cu)
# Planners need no CUDA, so plans for any card can be made and tested in every build. These call kernels.
set(launchers decode/beam_step/cuda/run.cpp matmul/dense/cuda/run.cpp)
list(REMOVE_ITEM sources ${launchers})
set(hopper_source matmul/dense/cuda/sm90a/warpgroups.cu)
list(REMOVE_ITEM cuda_sources ${hopper_source})

# nvcc spends seconds on the headers of even a tiny file. The files are dealt out in turn, so that those of one
# folder, whose unnamed namespaces may hold the same names, land in different batches.
if(KBEST_CUDA AND KBEST_UNITY_KERNELS)
  set(files ${cuda_sources})
  set(cuda_sources)
  foreach(file IN LISTS files)
    list(FIND files ${file} place)
    math(EXPR batch "${place} % 8")
    string(APPEND includes_${batch} "#include \"${file}\"\n")
  endforeach()
  foreach(batch RANGE 7)
    file(CONFIGURE OUTPUT kernels_${batch}.cu CONTENT "${includes_${batch}}")
    list(APPEND cuda_sources ${CMAKE_CURRENT_BINARY_DIR}/kernels_${batch}.cu)
  endforeach()
endif()

kbest_add_layer(source BELOW tensor
  SOURCES ${sources} CUDA_SOURCES ${cuda_sources} ${launchers}
  LINK hwy::hwy hwy::hwy_contrib OpenMP::OpenMP_CXX)

# Its instructions exist only in code for sm_90a, which runs on no other card, whatever the build's architectures.
if(KBEST_CUDA)
  add_library(kbest_hopper OBJECT ${hopper_source})
  kbest_configure_layer(kbest_hopper)
  target_include_directories(kbest_hopper PRIVATE include .)
  target_link_libraries(kbest_hopper PRIVATE kbest_tensor)
  set_target_properties(kbest_hopper PROPERTIES CUDA_ARCHITECTURES OFF)
  target_compile_options(kbest_hopper PRIVATE "--generate-code=arch=compute_90a,code=[compute_90a,sm_90a]")
  target_sources(kbest PRIVATE $<TARGET_OBJECTS:kbest_hopper>)
endif()

# Without this, where the linker happens to put a short loop changes its time by up to 20% on Zen 3.
target_compile_options(kbest_source PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-falign-functions=64 -falign-loops=32>)

# A chunk's bound and its words' scores must round alike, so no step may be fused with the next.
set_source_files_properties(decode/beam_step/cpu/kernels.cpp decode/beam_step/cpu/run.cpp
  PROPERTIES COMPILE_OPTIONS -ffp-contract=off SKIP_PRECOMPILE_HEADERS ON)

# A row of attention must round alike in every shape of tile, so only the steps that ask for it are fused.
set_source_files_properties(layers/attention/cpu/kernels.cpp
  PROPERTIES COMPILE_OPTIONS -ffp-contract=off SKIP_PRECOMPILE_HEADERS ON)

# Weights must have the same bits on every machine, so no two steps may be fused. The second option changes no
# result, and lets the compiler turn comparisons into vector code.
set_source_files_properties(decode/sample/cpu/cpu_sample.cpp decode/sample/cpu/kernels.cpp decode/sample/sample.cpp
  PROPERTIES COMPILE_OPTIONS "-ffp-contract=off;-fno-trapping-math" SKIP_PRECOMPILE_HEADERS ON)

# Int8 weights and their products must have the same bits on every machine, and a row's on every path.
set_source_files_properties(matmul/dense/cpu/equalise.cpp matmul/dense/cpu/kernels.cpp matmul/dense/cpu/pack.cpp
  PROPERTIES COMPILE_OPTIONS "-ffp-contract=off;-fno-trapping-math" SKIP_PRECOMPILE_HEADERS ON)

# Their thousands of inlined temporaries make this one check take minutes to compile.
if(KBEST_SANITIZE MATCHES "address")
  set_source_files_properties(topk/cpu/selector/kernels.cpp fold/cpu/sum_kernels.cpp fold/reduce/cpu/best_kernels.cpp
    PROPERTIES COMPILE_OPTIONS -fno-sanitize-address-use-after-scope)
endif()
