// A copy between two layouts on one device, as plain numbers and pointers.
#pragma once

#include <kbest/host_device.h>

#include <cstdint>

struct CUstream_st;  // NOLINT(readability-identifier-naming): cudaStream_t points to this

namespace kbest {

struct XTensor;

struct StridedCopy {
    static constexpr int kMaxAxes = 8;

    // Strides are in elements.
    struct Axis {
        std::int64_t size = 1;
        std::int64_t sourceStride = 1;
        std::int64_t targetStride = 1;
    };

    const void* source = nullptr;
    void* target = nullptr;
    int unitSize = 0;
    std::int64_t count = 0;
    int order = 0;
    Axis axes[kMaxAxes];  // the target's fastest axis first; those past `order` have size 1
};

// In elements, from the two pointers.
struct Distances {
    std::int64_t source = 0;
    std::int64_t target = 0;
};

// Where item `index` lies, counting along the axes from `firstAxis` on.
KBEST_HOST_DEVICE inline Distances Locate(const StridedCopy& copy, int firstAxis, std::int64_t index) {
    Distances at;
    // The fixed bound lets a kernel unroll the loop and read the axes straight from its parameters.
    for (int i = firstAxis; i < StridedCopy::kMaxAxes; ++i) {
        if (i >= copy.order) break;
        const std::int64_t outer = i + 1 < copy.order ? index / copy.axes[i].size : 0;
        const std::int64_t coordinate = index - outer * copy.axes[i].size;
        at.source += coordinate * copy.axes[i].sourceStride;
        at.target += coordinate * copy.axes[i].targetStride;
        index = outer;
    }
    return at;
}

// Drops axes of size 1, and fuses those that step as one in both tensors, which must not be empty.
StridedCopy PlanCopy(const XTensor& source, XTensor& target);

// The pointers need not be aligned.
void CopyOnHost(StridedCopy copy);

// Enqueues it on the current GPU.
void LaunchCopy(const StridedCopy& copy, CUstream_st* stream);

// Calls `function` with a value of the unsigned type that has `unitSize` bytes.
template <class Function>
void DispatchUnitSize(int unitSize, const Function& function) {
    if (unitSize == 1) return function(std::uint8_t{});
    if (unitSize == 2) return function(std::uint16_t{});
    return unitSize == 4 ? function(std::uint32_t{}) : function(std::uint64_t{});
}

}  // namespace kbest
