# TopK on the host: its sources, relative to source/, and the libraries they need.

set(KBEST_TOPK_CPU_SOURCES
  select/cpu/candidates.cpp
  select/cpu/kernels.cpp
  select/cpu/packed_sort.cpp
  select/cpu/selector.cpp
  topk/cpu/plan.cpp
  topk/cpu/row_io.cpp
  topk/cpu/run.cpp)
set(KBEST_TOPK_CPU_LINK hwy::hwy hwy::hwy_contrib OpenMP::OpenMP_CXX)
