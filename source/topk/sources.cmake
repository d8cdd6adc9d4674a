include(topk/cpu/sources.cmake)
include(topk/cuda/sources.cmake)

list(APPEND sources
  topk/check.cpp
  topk/plan.cpp
  topk/topk.cpp
  ${KBEST_TOPK_CPU_SOURCES}
  ${KBEST_TOPK_PLANNER_SOURCES})
list(APPEND cuda_sources ${KBEST_TOPK_CUDA_SOURCES})
list(APPEND no_cuda_sources ${KBEST_TOPK_NO_CUDA_SOURCES})
list(APPEND link ${KBEST_TOPK_CPU_LINK})
