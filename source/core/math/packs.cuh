// Packs of float32, float16 or bfloat16 items to floats in registers and back, in kernels.
#pragma once

#include <kbest/loop.cuh>

#include "core/math/convert.h"
#include "core/table.h"

namespace kbest::math {

using detail::Pack;

// The items of one 16-byte load.
template <class T>
inline constexpr int kVectorItems = sizeof(uint4) / sizeof(T);

// These two take the pair of 16-bit items in one word. Whole words spare the compiler from shifting bytes.
template <class T>
__device__ float2 WidenPair(unsigned word) {
    if constexpr (std::is_same_v<T, BFloat16>) {
        return {__uint_as_float(word << 16), __uint_as_float(word & 0xFFFF0000U)};
    } else {
        float2 wide;
        asm("{ .reg .f16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
            : "=f"(wide.x), "=f"(wide.y)
            : "r"(word));
        return wide;
    }
}

// One float of a type that is known only at run time, with no branch.
__device__ inline float WidenBits(TENSOR_DATA_TYPE type, unsigned bits) {
    const float narrow = type == X_FLOAT16 ? WidenPair<Float16>(bits).x : WidenPair<BFloat16>(bits).x;
    return type == X_FLOAT ? __uint_as_float(bits) : narrow;
}

template <class T>
__device__ unsigned NarrowPair(float low, float high) {
#if __CUDA_ARCH__ >= 800
    unsigned word;
    if constexpr (std::is_same_v<T, Float16>) {
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    } else {
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    }
    return word;
#else
    return Narrow<T>(low).bits | unsigned{Narrow<T>(high).bits} << 16;
#endif
}

// kItems of type T as they lie in memory: in words, unless there is only one.
template <class T, int kItems>
using Stored = std::conditional_t<kItems == 1, Pack<T, 1>, Pack<unsigned, kItems * sizeof(T) / 4>>;

template <class T, int kItems>
__device__ Pack<float, kItems> WidenPack(const Stored<T, kItems>& stored) {
    if constexpr (kItems == 1) {
        return {Widen(stored.items[0])};
    } else if constexpr (std::is_same_v<T, float>) {
        return BitCast<Pack<float, kItems>>(stored);
    } else {
        Pack<float, kItems> wide;
#pragma unroll
        for (int i = 0; i < kItems / 2; ++i) {
            const float2 pair = WidenPair<T>(stored.items[i]);
            wide.items[2 * i] = pair.x;
            wide.items[2 * i + 1] = pair.y;
        }
        return wide;
    }
}

template <class T, int kItems>
__device__ Stored<T, kItems> NarrowPack(const Pack<float, kItems>& wide) {
    if constexpr (kItems == 1) {
        return {Narrow<T>(wide.items[0])};
    } else if constexpr (std::is_same_v<T, float>) {
        return BitCast<Stored<T, kItems>>(wide);
    } else {
        Stored<T, kItems> stored;
#pragma unroll
        for (int i = 0; i < kItems / 2; ++i)
            stored.items[i] = NarrowPair<T>(wide.items[2 * i], wide.items[2 * i + 1]);
        return stored;
    }
}

template <class T>
__device__ Pack<float, kVectorItems<T>> WidenVector(const uint4& vector) {
    return WidenPack<T, kVectorItems<T>>({vector.x, vector.y, vector.z, vector.w});
}

// Calls use(items) with the address of a row of floats, whose type is known only at run time.
template <class Use>
__device__ void WithItemsOf(const core::Row& row, const Use& use) {
    if (row.type == X_FLOAT) return use(row.Address<float>());
    row.type == X_FLOAT16 ? use(row.Address<Float16>()) : use(row.Address<BFloat16>());
}

// These two are for pack `i` of such a row, which is dense and aligned.
template <int kItems>
__device__ Pack<float, kItems> PackAt(const core::Row& row, std::int64_t i) {
    Pack<float, kItems> pack;
    WithItemsOf(row, [&]<class T>(const T* items) {
        const Stored<T, kItems> stored = reinterpret_cast<const Stored<T, kItems>*>(items)[i];
        pack = WidenPack<T, kItems>(stored);
    });
    return pack;
}

template <int kItems>
__device__ void SetPack(const core::Row& row, std::int64_t i, const Pack<float, kItems>& pack) {
    WithItemsOf(row, [&]<class T>(T* items) {
        reinterpret_cast<Stored<T, kItems>*>(items)[i] = NarrowPack<T>(pack);
    });
}

}  // namespace kbest::math
