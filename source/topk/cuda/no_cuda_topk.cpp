// Stands in for the kernels in a build without CUDA, where no tensor can be on a GPU.
#include <kbest/error.h>

#include "topk/cuda/cuda_topk.h"

namespace kbest::topk {

void RunCuda(const Problem& /*problem*/, const CudaPlan& /*plan*/, void* /*scratch*/,
             CUstream_st* /*stream*/) {
    throw InvalidArgument("TopK: the tensors are on a GPU, but kbest was built without CUDA");
}

}  // namespace kbest::topk
