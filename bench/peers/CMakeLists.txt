# The optional peers. A project of its own, as they take minutes to build and need nothing of kbest's.
cmake_minimum_required(VERSION 3.25)
set(CMAKE_CUDA_ARCHITECTURES 90 CACHE STRING "GPUs to build for")
set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type")
project(kbest_peers LANGUAGES CXX CUDA)

find_package(CUDAToolkit 13 REQUIRED)
include(../native/Contender.cmake)

set(KBEST_PEER_PACKAGES "" CACHE PATH "Where requirements.txt was installed with pip's --target")
set(site ${KBEST_PEER_PACKAGES})
set(CMAKE_CXX_STANDARD 20)

# add_peer(name folders...) builds name.cu against these header folders, if they were installed.
function(add_peer name)
  foreach(folder IN LISTS ARGN)
    if(NOT IS_DIRECTORY ${site}/${folder})
      message(WARNING "Leaving out ${name}: KBEST_PEER_PACKAGES (${site}) has no ${folder}")
      return()
    endif()
  endforeach()
  kbest_add_contender(${name} ${name}.cu)
  list(TRANSFORM ARGN PREPEND ${site}/)
  # Not SYSTEM folders, which would come after the toolkit's own, older CUB.
  target_include_directories(bench_${name} PRIVATE ${ARGN})
  target_compile_options(bench_${name} PRIVATE
    $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20 --expt-extended-lambda --expt-relaxed-constexpr>)
endfunction()

set(flashinfer_cccl flashinfer/data/cccl/cub flashinfer/data/cccl/libcudacxx/include flashinfer/data/cccl/thrust)
add_peer(cub nvidia/cu13/include/cccl)
# nvidia-cuda-cccl's DeviceBatchedTopK takes only rows that fit one block; the CCCL in FlashInfer is newer.
add_peer(cub_batched ${flashinfer_cccl})
add_peer(flashinfer flashinfer/data/include ${flashinfer_cccl})
add_peer(flashinfer_cluster flashinfer/data/include tvm_ffi/include ${flashinfer_cccl})
add_peer(flashinfer_sample flashinfer/data/include ${flashinfer_cccl})
if(TARGET bench_flashinfer_sample)
  # As its package builds it. Exact exponentials would slow its softmax.
  target_compile_options(bench_flashinfer_sample PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--use_fast_math>)
endif()

foreach(name raft_radix raft_warpsort)
  add_peer(${name} libraft/include libraft/include/rapids librmm/include rapids_logger/include)
  if(TARGET bench_${name})
    # The definitions that RAFT's own package sets.
    target_compile_definitions(bench_${name} PRIVATE RAFT_SYSTEM_LITTLE_ENDIAN=1 CCCL_DISABLE_PDL
      CUB_DISABLE_NAMESPACE_MAGIC CUB_IGNORE_NAMESPACE_MAGIC_ERROR
      THRUST_DISABLE_ABI_NAMESPACE THRUST_IGNORE_ABI_NAMESPACE_ERROR)
    # With these beside the modules, the folder can be moved to another machine.
    file(COPY ${site}/librmm/lib64/librmm.so ${site}/rapids_logger/lib64/librapids_logger.so
      DESTINATION ${PROJECT_BINARY_DIR}/contenders)
    target_link_directories(bench_${name} PRIVATE ${PROJECT_BINARY_DIR}/contenders)
    target_link_libraries(bench_${name} PRIVATE rmm rapids_logger)
    set_target_properties(bench_${name} PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
  endif()
endforeach()
