// One row of elements, read as aligned vectors wherever it starts and whatever its stride.
#pragma once

#include "select/cuda/vector.cuh"

namespace kbest::select {

// Vector v holds the elements from v * kWidth - head on. A vector is "whole" if one load can fetch it; the
// others are the two ends of the row, or all of a strided one.
template <class T>
struct Row {
    static constexpr int kWidth = Vector<T>::kWidth;

    const Bits<T>* data;
    std::int64_t stride;
    unsigned length;
    unsigned head;

    __device__ static Row Of(const void* data, std::int64_t stride, unsigned length) {
        const unsigned misalignment = reinterpret_cast<std::uintptr_t>(data) % kVectorBytes / sizeof(T);
        return {static_cast<const Bits<T>*>(data), stride, length,
                stride == 1 && length > 0 ? misalignment : 0U};
    }

    __device__ unsigned Vectors() const { return (head + length + kWidth - 1) / kWidth; }
    __device__ unsigned Groups(int groupShift) const {
        return (Vectors() + (1U << groupShift) - 1) >> groupShift;
    }
    __device__ unsigned FirstIndex(unsigned vector) const { return vector * kWidth - head; }

    // There are WholeVectors() whole vectors, from FirstWhole() on. HeadItems() elements precede them.
    __device__ unsigned FirstWhole() const { return head > 0 ? 1 : 0; }
    __device__ unsigned HeadItems() const { return min((kWidth - head) % kWidth, length); }
    __device__ unsigned WholeVectors() const { return stride == 1 ? (length - HeadItems()) / kWidth : 0; }
    __device__ bool IsWhole(unsigned vector) const { return vector - FirstWhole() < WholeVectors(); }

    // The end items are the fewer than 32 elements of a contiguous row that lie outside its whole vectors.
    __device__ unsigned EndItems() const { return length - WholeVectors() * kWidth; }
    __device__ unsigned EndIndex(unsigned i) const {
        return i < HeadItems() ? i : i + WholeVectors() * kWidth;
    }

    __device__ const Vector<T>* Address(unsigned vector) const {
        return reinterpret_cast<const Vector<T>*>(data - head) + vector;
    }

    // Elements [first, first + kWidth), one by one; `first` may have wrapped below zero. Those outside the
    // row repeat the nearest one inside, which leaves the vector's best unchanged.
    __device__ Vector<T> Gather(unsigned first) const {
        Bits<T> elements[kWidth];
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
            const unsigned index = first + i;
            elements[i] = data[(index > 0U - kWidth ? 0U : min(index, length - 1)) * stride];
        }
        return Vector<T>::Of(elements);
    }
};

}  // namespace kbest::select
