// What a timed library implements. entry.cpp turns it into the C entry points that the driver loads.
#pragma once

#include <cuda_runtime_api.h>
#include <kbest/dtype.h>

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

#include "filters.h"
#include "guard.h"

namespace kbest::bench {

// The largest k along the middle axis of a contiguous [outer, n, inner] tensor, or for a sampler a draw along
// it. Mirrored in native.py.
struct Call {
    std::int64_t outer;
    std::int64_t n;
    std::int64_t inner;
    std::int64_t k;
    TENSOR_DATA_TYPE dataType;
    int algorithm;  // a TopKAlgorithm; only kbest reads it
    bool sorted;
    void* input;
    void* values;  // null where only indices are wanted
    int* index;
    std::byte* scratch;  // zeroed before the first call only
    std::size_t scratchBytes;
    cudaStream_t stream;
    Filters filters;  // only samplers read them

    std::int64_t InputItems() const { return outer * n * inner; }
    std::int64_t OutputItems() const { return outer * k * inner; }
};

struct Plan {
    std::size_t scratchBytes = 0;
    std::string text = {};
};

// Sees the shape and the pointers, but no scratch yet.
Plan Prepare(const Call& call);

// Enqueues on call.stream, which may be capturing.
void Run(const Call& call);

inline void Require(bool condition, const char* limit) {
    if (!condition) throw Unsupported(limit);
}

inline void Check(cudaError_t status) {
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

inline int DeviceAttribute(cudaDeviceAttr attribute) {
    int device = 0;
    int value = 0;
    Check(cudaGetDevice(&device));
    Check(cudaDeviceGetAttribute(&value, attribute, device));
    return value;
}

// The peers are built for the types and sizes that the recorded cases use.
inline void RequireCommonFloats(const Call& call) {
    Require(call.dataType == X_FLOAT || call.dataType == X_FLOAT16 || call.dataType == X_BFLOAT16,
            "built for f32, f16 and bf16 only");
    Require(call.InputItems() <= std::int64_t{1} << 30, "built for up to 2^30 items");
}

inline void RequireFloatRows(const Call& call) {
    RequireCommonFloats(call);
    Require(call.inner == 1, "last axis only");
    Require(reinterpret_cast<std::uintptr_t>(call.input) % 16 == 0, "timed on aligned inputs only");
}

// Hands out aligned pieces of a call's scratch. Over a null pointer it only adds up their sizes.
class ScratchCursor {
public:
    explicit ScratchCursor(std::byte* base) : base_(base) {}

    template <class T>
    T* Take(std::size_t count) {
        const std::size_t start = used_;
        used_ += (count * sizeof(T) + 255) / 256 * 256;
        return base_ == nullptr ? nullptr : reinterpret_cast<T*>(base_ + start);
    }

    std::size_t Used() const { return used_; }

private:
    std::byte* base_;
    std::size_t used_ = 0;
};

}  // namespace kbest::bench
