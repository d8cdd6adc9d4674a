# The planner needs no CUDA, so plans for any card can be made and tested in every build.
set(KBEST_TOPK_PLANNER_SOURCES
  topk/cuda/describe.cpp topk/cuda/planner.cpp topk/cuda/shapes.cpp topk/cuda/tuning.cpp)
set(KBEST_TOPK_CUDA_SOURCES
  topk/cuda/block_radix.cu
  topk/cuda/cuda_topk.cpp
  topk/cuda/grid_radix.cu
  topk/cuda/heap.cu
  topk/cuda/network.cu
  topk/cuda/pyramid.cu
  topk/cuda/segmented_sort.cu)
set(KBEST_TOPK_NO_CUDA_SOURCES topk/cuda/no_cuda_topk.cpp)
