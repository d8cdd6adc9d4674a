// The machine's devices. devID -1 (or any negative) is the CPU, and 0 and up are CUDA's ordinals.
#pragma once

#include <kbest/device_limits.h>
#include <kbest/export.h>

#include <cstddef>
#include <cstdint>
#include <string>

namespace KBEST_EXPORT kbest {

// One GPU. It is a plain value, so launch shapes can be computed for absent cards.
struct XDevice {
    int devID = -1;
    std::string name;
    std::size_t memSize = 0;  // bytes of global memory
    int GPUWarpSize = 32;
    int GPUMaxThreadNumPerBlock = 1024;
    int GPUMaxGridSize[3] = {2147483647, 65535, 65535};
    int GPUMaxBlockSize[3] = {1024, 1024, 64};
    DeviceLimits limits;

    // A launch with a thread for each of n items. `grid` and `block` are int[3], whose unused entries
    // become 0. Returns 0, or 1 for an empty problem. Throws InvalidArgument if the grid would not fit.
    int GetCudaThread(std::int64_t n, int* grid, int* block) const;
    // The same with x over n and y over m. block[0] is min(n, nLimit, the thread limit), rounded up to a
    // power of two.
    int GetCudaThread2D(std::int64_t n, std::int64_t m, int nLimit, int* grid, int* block) const;
};

// The type of GDevs. CUDA is first asked about its devices when a member is first read.
// With no driver, or in a build without CUDA, there are no GPUs.
class XDevManager {
public:
    int GetGPUCount() const;
    // Throws InvalidArgument unless devID is one of this machine's GPUs.
    const XDevice& GetGPU(int devID) const;
    // Why there is no GPU, or an empty string if there is one.
    const std::string& WhyNoGPU() const;
    // Throws InvalidArgument, naming `caller`, unless devID is the CPU or one of this machine's GPUs.
    void CheckDevice(int devID, const char* caller) const;

    // XDevice's functions of the same names, for GPU devID.
    int GetCudaThread(int devID, std::int64_t n, int* grid, int* block) const {
        return GetGPU(devID).GetCudaThread(n, grid, block);
    }
    int GetCudaThread2D(int devID, std::int64_t n, std::int64_t m, int nLimit, int* grid, int* block) const {
        return GetGPU(devID).GetCudaThread2D(n, m, nLimit, grid, block);
    }
    int GetGridAndBlockSize2D(int devID, std::int64_t n, std::int64_t m, int nLimit, int* grid,
                              int* block) const {
        return GetCudaThread2D(devID, n, m, nLimit, grid, block);
    }

    // These two read like NiuTensor's int and array, but ask on first use, since CUDA must not be called
    // before main. Pass GetGPUCount(), not nGPU, to printf and to templates.
    struct LazyCount {
        operator int() const;  // NOLINT(google-explicit-constructor)
    };
    struct LazyList {
        const XDevice& operator[](int devID) const;
        const XDevice* begin() const;  // NOLINT(readability-identifier-naming)
        const XDevice* end() const;    // NOLINT(readability-identifier-naming)
    };
    LazyCount nGPU;
    LazyList GPUs;
};

inline constexpr XDevManager GDevs{};  // NOLINT(readability-identifier-naming)

// Makes a GPU current for this object's life, then restores the caller's. It does nothing for the CPU, and
// costs one query when the GPU is current already. Throws InvalidArgument if there is no such GPU.
class DeviceGuard {
public:
    explicit DeviceGuard(int devID);
    ~DeviceGuard();

    DeviceGuard(const DeviceGuard&) = delete;
    DeviceGuard& operator=(const DeviceGuard&) = delete;

private:
    int previous_ = -1;
};

}  // namespace kbest
