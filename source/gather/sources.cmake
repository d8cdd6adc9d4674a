list(APPEND sources gather/cpu_gather.cpp gather/gather.cpp)
list(APPEND cuda_sources gather/cuda_gather.cu)
