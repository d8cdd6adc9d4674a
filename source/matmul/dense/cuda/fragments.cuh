// A warp's product of 16 rows of weights with 8 rows of inputs, on tensor cores where the type has them.
//
// Lane 4g + t brings 16 bytes of weight rows g and g + 8, and of input row g. The four values of t hold
// different items.
#pragma once

#include <kbest/dtype_traits.h>
#include <kbest/block/warp.cuh>

#include "core/math/mma.cuh"
#include "core/math/packs.cuh"

namespace kbest::dense {

inline constexpr int kFragmentColumns = 16;
inline constexpr int kFragmentRows = 8;
using math::kRowLanes;

// In both kinds of sums, Get(i) is that of weight row g + 8 (i / 2) and input row 2t + i % 2.
template <class T>
class TensorCoreSums {
public:
    __device__ void Add(const uint4& low, const uint4& high, const uint4& input) {
        math::Mma<T>(sums_, {low.x, high.x, low.y, high.y}, input.x, input.y);
        math::Mma<T>(sums_, {low.z, high.z, low.w, high.w}, input.z, input.w);
    }
    [[nodiscard]] __device__ float Get(int i) const { return sums_[i]; }

private:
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
inline constexpr TENSOR_DATA_TYPE kTypeOf = DataTypeOf<T>();
template <class T>
using FragmentSums =
    std::conditional_t<math::HasMma(kTypeOf<T>, __CUDA_ARCH__ / 10), TensorCoreSums<T>, PlainSums<T>>;
#else
template <class T>
using FragmentSums = PlainSums<T>;
#endif

}  // namespace kbest::dense
