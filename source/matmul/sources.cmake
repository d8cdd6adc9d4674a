list(APPEND sources
  matmul/cpu_add.cpp
  matmul/cpu_gemm.cpp
  matmul/matrix_mul.cpp
  matmul/product.cpp
  matmul/sum_dim.cpp)
list(APPEND cuda_sources matmul/cuda_add.cu)
