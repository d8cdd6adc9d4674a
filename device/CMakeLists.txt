kbest_add_layer(device
  SOURCES
    context.cpp devices.cpp error.cpp fault_flags.cpp graph.cpp launch_shape.cpp log.cpp memory.cpp stream.cpp
    trace.cpp pool/arena.cpp pool/block_cache.cpp pool/buf_stacks.cpp pool/scratch.cpp pool/upstream.cpp
    pool/xmem.cpp
  CUDA_SOURCES gpu/cuda_backend.cpp gpu/cluster_probe.cu
  NO_CUDA_SOURCES gpu/absent_backend.cpp
  LINK spdlog::spdlog Threads::Threads)
