list(APPEND sources
  sort/cpu_distinct.cpp
  sort/kth_value.cpp
  sort/merge_call.cpp
  sort/planner.cpp
  sort/sort.cpp
  sort/topk_distinct.cpp
  sort/topk_merge.cpp
  sort/work.cpp)
list(APPEND cuda_sources
  sort/cuda/block_sort.cu
  sort/cuda/distinct.cu
  sort/cuda/for_each.cu
  sort/cuda/radix_sort.cu)
