// Kernel launches, with the sm_90 features that the selection kernels use where the card has them.
#pragma once

#include <kbest/error.h>
#include <kbest/recording.h>

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace kbest {

// On sm_90 a kernel may be set up while the one before it in the stream still runs. Every kernel that Launch
// starts must call this before it touches global memory that an earlier one may use: only the wait makes
// their writes visible.
__device__ inline void AwaitEarlierKernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the next kernel be set up now. After the wait, it also promises the next that all older work is done.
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

inline cudaLaunchConfig_t ConfigOf(const detail::KernelCall& call, cudaStream_t stream) {
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(call.clusters * call.clusterSize);
    config.blockDim = dim3(call.threads);
    config.dynamicSmemBytes = call.sharedBytes;
    config.stream = stream;
    return config;
}

// The largest cluster, up to the call's, that fits the part of the card on which the stream runs.
inline unsigned FittingClusterSize(const detail::KernelCall& call, cudaStream_t stream) {
    cudaLaunchConfig_t config = ConfigOf(call, stream);
    config.gridDim = dim3(call.clusterSize);
    int most = 1;
    CheckCuda(cudaOccupancyMaxPotentialClusterSize(&most, call.kernel, &config), "asking for a cluster size");
    return std::bit_floor(std::clamp(static_cast<unsigned>(most), 1U, call.clusterSize));
}

inline bool IsCapturing(cudaStream_t stream) {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    CheckCuda(cudaStreamIsCapturing(stream, &status), "cudaStreamIsCapturing");
    return status != cudaStreamCaptureStatusNone;
}

inline cudaError_t TryLaunch(const detail::KernelCall& call, cudaStream_t stream) {
    cudaLaunchAttribute attributes[2] = {};
    cudaLaunchConfig_t config = ConfigOf(call, stream);
    config.attrs = attributes;
    if (call.startsEarly) {
        cudaLaunchAttribute& attribute = attributes[config.numAttrs++];
        attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
        attribute.val.programmaticStreamSerializationAllowed = 1;
    }
    if (call.clusterSize > 1) {
        cudaLaunchAttribute& attribute = attributes[config.numAttrs++];
        attribute.id = cudaLaunchAttributeClusterDimension;
        attribute.val.clusterDim = {call.clusterSize, 1, 1};
    }
    return cudaLaunchKernelExC(&config, call.kernel, call.arguments);
}

// The part of Launch that is the same for every kernel.
inline void LaunchOrRecord(const char* what, const void* kernel, int architecture, const LaunchShape& shape,
                           cudaStream_t stream, void** arguments,
                           std::span<const std::size_t> argumentBytes) {
    const bool hasSm90Code = architecture >= 90;
    detail::KernelCall call{.what = what,
                            .kernel = kernel,
                            .clusters = static_cast<unsigned>(shape.blocks),
                            .clusterSize = hasSm90Code ? static_cast<unsigned>(shape.clusterSize) : 1,
                            .threads = static_cast<unsigned>(shape.threads),
                            .sharedBytes = shape.sharedBytes,
                            .startsEarly = hasSm90Code && SupportsEarlyStart(),
                            .arguments = arguments,
                            .argumentBytes = argumentBytes};
    detail::Recorder* const recorder = detail::Recorder::Of(stream);
    if (call.clusterSize > 1) {
        // A green context has only a part of the card, where the cluster may not fit. Asking takes half a
        // microsecond, so it waits for a refusal, except in a recording, or in a capture, which a refusal
        // would spoil.
        if (recorder == nullptr && !IsCapturing(stream)) {
            const cudaError_t status = TryLaunch(call, stream);
            if (status != cudaErrorInvalidClusterSize) return CheckCuda(status, what);
            cudaGetLastError();
        }
        call.clusterSize = FittingClusterSize(call, stream);
    }
    if (recorder != nullptr) return recorder->AddKernel(call);
    CheckCuda(TryLaunch(call, stream), what);
}

// Converts the arguments to the types of the kernel's parameters, and copies none that has its type already.
template <class... Parameters>
void LaunchWithParameters(const char* what, void (*kernel)(Parameters...), int architecture,
                          const LaunchShape& shape, cudaStream_t stream,
                          const std::type_identity_t<Parameters>&... arguments) {
    static constexpr std::array<std::size_t, sizeof...(Parameters)> kBytes = {sizeof(Parameters)...};
    void* addresses[] = {const_cast<void*>(static_cast<const void*>(&arguments))..., nullptr};
    LaunchOrRecord(what, reinterpret_cast<const void*>(kernel), architecture, shape, stream, addresses,
                   kBytes);
}

// Starts a kernel, or under a detail::Recording of the stream writes it down.
template <auto kKernel, class... Arguments>
void Launch(const char* what, const LaunchShape& shape, cudaStream_t stream, const Arguments&... arguments) {
    LaunchWithParameters(what, kKernel, PreparedArchitecture<kKernel>(), shape, stream, arguments...);
}

}  // namespace kbest
