// Shared memory starts as whatever the last kernel left there, and no result may depend on that.
#include <gtest/gtest.h>
#include <kbest/kbest.h>  // all of it, to show that nvcc takes every header

#include "support/devices.h"
#include "support/topk_case.h"

namespace kbest::test {
namespace {

__global__ void FillSharedMemory(unsigned words) {
    extern __shared__ unsigned shared[];
    for (unsigned i = threadIdx.x; i < words; i += blockDim.x)
        static_cast<volatile unsigned*>(shared)[i] = ~0U;
}

void SoilEveryMultiprocessor() {
    const DeviceLimits& limits = GDevs.GetGPU(0).limits;
    const auto bytes = static_cast<int>(limits.sharedBytesPerBlock);
    CheckCuda(cudaFuncSetAttribute(FillSharedMemory, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
              "raising the limit");
    FillSharedMemory<<<4 * limits.multiprocessors, 256, bytes>>>(bytes / sizeof(unsigned));
    CheckCuda(cudaDeviceSynchronize(), "filling shared memory");
}

// On ascending rows most blocks find no winner, and so write the least of their shared memory.
TEST(TopKCudaStale, SharedMemoryOfAllOnesChangesNothing) {
    KBEST_NEED_GPU();
    for (const std::int64_t k : {8, 300, 20000}) {
        for (const TopKAlgorithm family : FamiliesThatFit(0, X_FLOAT, k)) {
            for (const bool sorted : {false, true}) {
                SoilEveryMultiprocessor();
                ExpectTopKMatches(0, {.n = 1 << 20,
                                      .k = k,
                                      .sorted = sorted,
                                      .data = DataKind::Ascending,
                                      .algorithm = family});
            }
        }
    }
}

}  // namespace
}  // namespace kbest::test
