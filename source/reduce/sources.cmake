list(APPEND sources
  reduce/cpu/kernels.cpp
  reduce/cpu/plan.cpp
  reduce/cpu/run.cpp
  reduce/cpu/tile.cpp
  reduce/cuda/tiling.cpp
  reduce/frame.cpp
  reduce/reduce.cpp)
list(APPEND cuda_sources reduce/cuda/best.cu reduce/cuda/sum.cu)
list(APPEND link hwy::hwy OpenMP::OpenMP_CXX)
