kbest_add_layer(device
  SOURCES
    context.cpp devices.cpp error.cpp fault_record.cpp fork.cpp graph.cpp host_buffer.cpp recording.cpp
    timeline.cpp launch_shape.cpp log.cpp
    memory.cpp stream.cpp pool/arena.cpp pool/block_cache.cpp pool/buf_stacks.cpp pool/parked.cpp
    pool/scratch.cpp pool/upstream.cpp pool/xmem.cpp
  CUDA_SOURCES blas/library.cpp blas/cublas.cpp blas/cublaslt.cpp gpu/cuda_backend.cpp
    gpu/probe.cu gpu/kernel_chain.cu
  NO_CUDA_SOURCES gpu/absent_backend.cpp
  LINK spdlog::spdlog Threads::Threads ${CMAKE_DL_LIBS})

# Where to look for cuBLAS when the loader does not find it.
set_property(SOURCE blas/cublas.cpp PROPERTY COMPILE_DEFINITIONS KBEST_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
