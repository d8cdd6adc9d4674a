// A warp's product of 16 rows of weights with 8 rows of inputs, on tensor cores where the type has them.
//
// Lane 4g + t brings 16 bytes of weight rows g and g + 8, and of input row g. The four values of t hold
// different items. The hardware would deal those items out in another order, but any order that both operands
// share gives the same sums, and this one needs no trip through shared memory.
#pragma once

#include <kbest/block/warp.cuh>

#include "core/math/packs.cuh"

namespace kbest::dense {

inline constexpr int kRowLanes = 4;

// Whether code for this architecture, such as 800, multiplies T on tensor cores.
template <class T>
KBEST_HOST_DEVICE constexpr bool HasTensorCores(int architecture) {
    return std::is_same_v<T, Float16> || (std::is_same_v<T, BFloat16> && architecture >= 800);
}

// In both kinds of sums, Get(i) is that of weight row g + 8 (i / 2) and input row 2t + i % 2.
template <class T>
class TensorCoreSums {
public:
    __device__ void Add(const uint4& low, const uint4& high, const uint4& input) {
        Multiply(low.x, high.x, low.y, high.y, input.x, input.y);
        Multiply(low.z, high.z, low.w, high.w, input.z, input.w);
    }
    [[nodiscard]] __device__ float Get(int i) const { return sums_[i]; }

private:
#define KBEST_SUMS "+f"(sums_[0]), "+f"(sums_[1]), "+f"(sums_[2]), "+f"(sums_[3])
#define KBEST_MMA(type)                                                        \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
        ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : KBEST_SUMS                                                           \
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1))

    __device__ void Multiply(unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ >= 800
        if constexpr (std::is_same_v<T, Float16>) {
            KBEST_MMA("f16");
        } else {
            KBEST_MMA("bf16");
        }
#else
        MultiplyHalf(a0, a1, b0);
        MultiplyHalf(a2, a3, b1);
#endif
    }

    // All that sm_75 has.
    __device__ void MultiplyHalf(unsigned a0, unsigned a1, unsigned b) {
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, "
            "%3};"
            : KBEST_SUMS
            : "r"(a0), "r"(a1), "r"(b));
    }
#undef KBEST_MMA
#undef KBEST_SUMS

    float sums_[4] = {};
};

// Each lane multiplies its own items with those of every input row, and the four lanes add up at the end.
template <class T>
class PlainSums {
public:
    __device__ void Add(const uint4& low, const uint4& high, const uint4& input) {
        const Wide weights[2] = {math::WidenVector<T>(low), math::WidenVector<T>(high)};
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
            const Wide items = math::WidenVector<T>(Shuffle(input, row * kRowLanes + LaneId() % kRowLanes));
#pragma unroll
            for (int i = 0; i < 2 * kItems; ++i)
                sums_[i % 2][row] = fmaf(weights[i % 2].items[i / 2], items.items[i / 2], sums_[i % 2][row]);
        }
    }

    // All lanes call it.
    [[nodiscard]] __device__ float Get(int i) const {
        float own = 0;
#pragma unroll
        for (int lane = 0; lane < kRowLanes; ++lane) {
            float sum = sums_[i / 2][2 * lane + i % 2];
            sum += __shfl_xor_sync(kFullWarp, sum, 1);
            sum += __shfl_xor_sync(kFullWarp, sum, 2);
            if (lane == LaneId() % kRowLanes) own = sum;
        }
        return own;
    }

private:
    static constexpr int kRows = kWarpSize / kRowLanes;
    static constexpr int kItems = math::kVectorItems<T>;
    using Wide = math::Pack<float, kItems>;

    float sums_[2][kRows] = {};
};

#ifdef __CUDA_ARCH__
template <class T>
using FragmentSums = std::conditional_t<HasTensorCores<T>(__CUDA_ARCH__), TensorCoreSums<T>, PlainSums<T>>;
#else
template <class T>
using FragmentSums = PlainSums<T>;
#endif

}  // namespace kbest::dense
