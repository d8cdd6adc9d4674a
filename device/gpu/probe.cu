#include <algorithm>
#include <bit>

#include "gpu/outside_capture.h"
#include "gpu/probe.h"

namespace kbest::gpu {
namespace {

// Never launched.
__global__ void Probe() {}

}  // namespace

int ProbeClusterSize(int sharedBytes) {
    cudaLaunchConfig_t launch{};
    launch.gridDim = dim3(16);
    launch.blockDim = dim3(1024);
    launch.dynamicSmemBytes = sharedBytes;
    // Only a hint to the planner, since a launch falls back on smaller ones. So a refusal means no clusters,
    // not an error.
    int blocks = 1;
    Succeeded(cudaFuncSetAttribute(Probe, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
    Succeeded(cudaFuncSetAttribute(Probe, cudaFuncAttributeMaxDynamicSharedMemorySize, sharedBytes));
    Succeeded(cudaOccupancyMaxPotentialClusterSize(&blocks, Probe, &launch));
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max(blocks, 1))));
}

int ProbeCodeCapability() {
    cudaFuncAttributes attributes{};
    return Succeeded(cudaFuncGetAttributes(&attributes, Probe)) ? attributes.ptxVersion : 0;
}

}  // namespace kbest::gpu
