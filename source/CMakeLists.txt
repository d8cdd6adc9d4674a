include(topk/cpu/sources.cmake)
include(topk/cuda/sources.cmake)

kbest_add_layer(source BELOW tensor
  SOURCES
    topk/check.cpp
    topk/layout.cpp
    topk/plan.cpp
    topk/staging.cpp
    topk/topk.cpp
    ${KBEST_TOPK_CPU_SOURCES}
    ${KBEST_TOPK_PLANNER_SOURCES}
  CUDA_SOURCES ${KBEST_TOPK_CUDA_SOURCES}
  NO_CUDA_SOURCES ${KBEST_TOPK_NO_CUDA_SOURCES}
  LINK ${KBEST_TOPK_CPU_LINK})
