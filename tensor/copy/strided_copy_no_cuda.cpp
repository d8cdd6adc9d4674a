#include <kbest/error.h>

#include "copy/strided_copy.h"

namespace kbest {

void LaunchCopy(const StridedCopy& /*copy*/, CUstream_st* /*stream*/) {
    throw InvalidArgument("CopyValues: the tensors are on a GPU but kbest was built without CUDA");
}

}  // namespace kbest
