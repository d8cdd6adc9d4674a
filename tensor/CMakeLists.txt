kbest_add_layer(tensor
  BELOW device
  SOURCES
    dtype_traits.cpp element.cpp float16.cpp loop.cpp shape.cpp
    tensor_access.cpp tensor_check.cpp tensor_init.cpp tensor_overlap.cpp tensor_print.cpp tensor_view.cpp
    xtensor.cpp xtensor_data.cpp xtensor_elements.cpp
    copy/strided_copy.cpp copy/tensor_copy.cpp
    npy/header.cpp npy/output_file.cpp npy/read.cpp npy/write.cpp
  CUDA_SOURCES copy/strided_copy_cuda.cu)
