#include "gpu/cluster_probe.h"

namespace kbest::gpu {
namespace {

// Never launched: occupancy can only be asked of a kernel.
__global__ void Probe() {}

}  // namespace

bool ClusterFits(int blocks, int sharedBytes) {
    cudaLaunchAttribute cluster{};
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim.x = blocks;
    cluster.val.clusterDim.y = 1;
    cluster.val.clusterDim.z = 1;
    cudaLaunchConfig_t launch{};
    launch.gridDim = dim3(blocks);
    launch.blockDim = dim3(1024);
    launch.dynamicSmemBytes = sharedBytes;
    launch.attrs = &cluster;
    launch.numAttrs = 1;

    int clusters = 0;
    const bool answered =
        cudaFuncSetAttribute(Probe, cudaFuncAttributeNonPortableClusterSizeAllowed, 1) == cudaSuccess &&
        cudaFuncSetAttribute(Probe, cudaFuncAttributeMaxDynamicSharedMemorySize, sharedBytes) ==
            cudaSuccess &&
        cudaOccupancyMaxActiveClusters(&clusters, Probe, &launch) == cudaSuccess;
    if (!answered) cudaGetLastError();
    return answered && clusters > 0;
}

}  // namespace kbest::gpu
