list(APPEND sources softmax/cpu_softmax.cpp softmax/softmax.cpp)
list(APPEND cuda_sources softmax/cuda_softmax.cu)
