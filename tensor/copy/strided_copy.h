// A copy between two layouts on one device, as plain numbers and pointers.
#pragma once

#include <kbest/loop.h>

#include <cstdint>

struct CUstream_st;  // NOLINT(readability-identifier-naming): cudaStream_t points to this

namespace kbest {

struct XTensor;

struct StridedCopy {
    const void* source = nullptr;  // the loop's first input
    void* target = nullptr;
    int unitSize = 0;
    detail::Loop loop;

    // Whether both are one run of neighbouring elements.
    [[nodiscard]] bool IsDense() const {
        return loop.order == 0 ||
               (loop.order == 1 && loop.axes[0].strides.first == 1 && loop.axes[0].strides.output == 1);
    }
};

// The tensors must not be empty.
StridedCopy PlanCopy(const XTensor& source, XTensor& target);

// The pointers need not be aligned.
void CopyOnHost(StridedCopy copy);

// Enqueues it on the current GPU. Only a build with CUDA has it.
void LaunchCopy(const StridedCopy& copy, CUstream_st* stream);

// Calls `function` with a value of the unsigned type that has `unitSize` bytes.
template <class Function>
void DispatchUnitSize(int unitSize, const Function& function) {
    if (unitSize == 1) return function(std::uint8_t{});
    if (unitSize == 2) return function(std::uint16_t{});
    return unitSize == 4 ? function(std::uint32_t{}) : function(std::uint64_t{});
}

}  // namespace kbest
