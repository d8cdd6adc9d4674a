list(APPEND sources scan/cpu_scan.cpp scan/cumsum.cpp)
list(APPEND cuda_sources scan/cuda_scan.cu)
