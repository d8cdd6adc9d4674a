// Kernel launches, with the sm_90 features that the selection kernels use where the card has them.
#pragma once

#include <kbest/error.h>

#include <cuda_runtime.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace kbest {

// On sm_90 a kernel may be set up while the one before it in the stream still runs. Every kernel that Launch
// starts must call this before it reads or writes global memory: only the wait makes earlier writes visible.
__device__ inline void AwaitEarlierKernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the next kernel be set up now. Call it after the wait, since the next counts on older work being done.
__device__ inline void AdmitNextKernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Starts bringing a line of global memory into L2.
__device__ inline void PrefetchToL2(const void* address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// A harmless use of a value that no compiler can drop, for a read that only fills a cache.
__device__ inline void KeepRead(unsigned value) {
    if (value == 0x9E3779B9) __nanosleep(0);
}

// Reads each cache line of a kernel's argument. Called before the wait, it takes the misses while the earlier
// kernel still runs, instead of one by one along a short kernel's chain of dependent steps.
template <class Argument>
__device__ void PrefetchArgument(const Argument& argument) {
    constexpr int kLineWords = 16;
    unsigned mixed = 0;
#pragma unroll
    for (int i = 0; i < sizeof(Argument) / sizeof(unsigned); i += kLineWords)
        mixed += reinterpret_cast<const unsigned*>(&argument)[i];
    KeepRead(mixed);
}

struct LaunchShape {
    std::int64_t blocks;  // or clusters
    int threads;
    std::size_t sharedBytes = 0;
    int clusterSize = 1;  // at most: the kernel must work with any smaller power of two
};

// Raises a kernel's limits on this device, and returns the architecture that its code was written for, which
// is below the card's when the driver compiled older PTX.
inline int PrepareKernel(const void* kernel, int device) {
    cudaFuncAttributes attributes{};
    CheckCuda(cudaFuncGetAttributes(&attributes, kernel), "loading a kernel");
    int sharedBytes = 0;
    CheckCuda(cudaDeviceGetAttribute(&sharedBytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
              "reading the shared memory limit");
    // Always the maximum, so that no thread lowers the limit under another's launch.
    CheckCuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   sharedBytes - static_cast<int>(attributes.sharedSizeBytes)),
              "raising a kernel's shared memory limit");
    if (attributes.ptxVersion >= 90) {
        CheckCuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
                  "raising a kernel's cluster limit");
    }
    return attributes.ptxVersion;
}

template <auto kKernel>
int PreparedArchitecture() {
    constexpr int kRememberedDevices = 64;
    static std::atomic<int> remembered[kRememberedDevices];
    int device = 0;
    CheckCuda(cudaGetDevice(&device), "reading the current device");
    int architecture = device < kRememberedDevices ? remembered[device].load(std::memory_order_acquire) : 0;
    if (architecture == 0) {
        architecture = PrepareKernel(reinterpret_cast<const void*>(kKernel), device);
        if (device < kRememberedDevices) remembered[device].store(architecture, std::memory_order_release);
    }
    return architecture;
}

// Graphs can hold an early start from CUDA 12.3 on. A CUDA 12 program also runs on drivers older than that.
inline bool SupportsEarlyStart() {
    constexpr int kFirstVersion = 12030;
    static const bool supports = [] {
        int driver = 0;
        CheckCuda(cudaDriverGetVersion(&driver), "reading the driver's version");
        return CUDART_VERSION >= kFirstVersion && driver >= kFirstVersion;
    }();
    return supports;
}

// The largest cluster, up to `requested`, that fits the part of the card on which the config's stream runs.
inline unsigned FittingClusterSize(const void* kernel, cudaLaunchConfig_t config, int requested) {
    config.gridDim = dim3(requested);
    config.numAttrs = 0;
    int most = 1;
    CheckCuda(cudaOccupancyMaxPotentialClusterSize(&most, kernel, &config), "asking for a cluster size");
    return std::bit_floor(static_cast<unsigned>(std::clamp(most, 1, requested)));
}

inline bool IsCapturing(cudaStream_t stream) {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    CheckCuda(cudaStreamIsCapturing(stream, &status), "cudaStreamIsCapturing");
    return status != cudaStreamCaptureStatusNone;
}

template <auto kKernel, class... Arguments>
void Launch(const char* what, const LaunchShape& shape, cudaStream_t stream, const Arguments&... arguments) {
    const bool hasSm90Code = PreparedArchitecture<kKernel>() >= 90;
    cudaLaunchAttribute attributes[2] = {};
    cudaLaunchConfig_t config{};
    config.blockDim = dim3(shape.threads);
    config.dynamicSmemBytes = shape.sharedBytes;
    config.stream = stream;
    config.attrs = attributes;
    const auto launch = [&](unsigned clusterSize) {
        config.gridDim = dim3(static_cast<unsigned>(shape.blocks) * clusterSize);
        config.numAttrs = 0;
        if (hasSm90Code && SupportsEarlyStart()) {
            cudaLaunchAttribute& attribute = attributes[config.numAttrs++];
            attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
            attribute.val.programmaticStreamSerializationAllowed = 1;
        }
        if (clusterSize > 1) {
            cudaLaunchAttribute& attribute = attributes[config.numAttrs++];
            attribute.id = cudaLaunchAttributeClusterDimension;
            attribute.val.clusterDim = {clusterSize, 1, 1};
        }
        return cudaLaunchKernelEx(&config, kKernel, arguments...);
    };
    if (!hasSm90Code || shape.clusterSize == 1) return CheckCuda(launch(1), what);

    // A green context has only a part of the card, where the cluster may not fit. Asking takes half a
    // microsecond, so it waits for a refusal, except in a capture, which a refusal would spoil.
    if (!IsCapturing(stream)) {
        const cudaError_t status = launch(shape.clusterSize);
        if (status != cudaErrorInvalidClusterSize) return CheckCuda(status, what);
        cudaGetLastError();
    }
    CheckCuda(launch(FittingClusterSize(reinterpret_cast<const void*>(kKernel), config, shape.clusterSize)),
              what);
}

}  // namespace kbest
