// Marks functions that both the host and kernels call, without including a CUDA header.
#pragma once

#ifdef __CUDACC__
#define KBEST_HOST_DEVICE __host__ __device__
#else
#define KBEST_HOST_DEVICE
#endif
