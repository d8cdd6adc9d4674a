#include "empty_kernel.h"

namespace kbest::bench {
namespace {

__global__ void Empty() {}

}  // namespace

void LaunchEmptyKernel() { Empty<<<1, 32>>>(); }

}  // namespace kbest::bench
