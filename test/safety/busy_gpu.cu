#include <kbest/devices.h>
#include <kbest/error.h>

#include "safety/busy_gpu.h"

namespace kbest::test::safety {
namespace {

__global__ void Spin(long long cycles) {
    const long long start = clock64();
    while (clock64() - start < cycles) {
    }
}

}  // namespace

void EnqueueBusyKernel(const Stream& stream) {
    const int blocks = (GDevs.GetGPU(stream.DevID()).limits.multiprocessors + 3) / 4;
    Spin<<<blocks, 1024, 0, stream.Handle()>>>(2'000'000);
    CheckCuda(cudaGetLastError(), "the busy kernel");
}

}  // namespace kbest::test::safety
