if(KBEST_CUDA)
  add_subdirectory(block)
endif()
