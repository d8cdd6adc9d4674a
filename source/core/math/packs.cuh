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

template <class T, int kItems>
__device__ Pack<float, kItems> WidenPack(const Pack<T, kItems>& pack) {
    Pack<float, kItems> wide;
#pragma unroll
    for (int i = 0; i < kItems; ++i) wide.items[i] = Widen(pack.items[i]);
    return wide;
}

template <class T, int kItems>
__device__ Pack<T, kItems> NarrowPack(const Pack<float, kItems>& wide) {
    Pack<T, kItems> pack;
#pragma unroll
    for (int i = 0; i < kItems; ++i) pack.items[i] = Narrow<T>(wide.items[i]);
    return pack;
}

// The same two for a vector. Working on whole words spares the compiler from taking them apart.
template <class T>
__device__ Pack<float, kVectorItems<T>> WidenVector(const uint4& vector) {
    const unsigned words[] = {vector.x, vector.y, vector.z, vector.w};
    Pack<float, kVectorItems<T>> wide;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        if constexpr (std::is_same_v<T, float>) {
            wide.items[i] = __uint_as_float(words[i]);
        } else if constexpr (std::is_same_v<T, BFloat16>) {
            wide.items[2 * i] = __uint_as_float(words[i] << 16);
            wide.items[2 * i + 1] = __uint_as_float(words[i] & 0xFFFF0000U);
        } else {
            asm("{ .reg .f16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
                : "=f"(wide.items[2 * i]), "=f"(wide.items[2 * i + 1])
                : "r"(words[i]));
        }
    }
    return wide;
}

template <class T>
__device__ uint4 NarrowVector(const float* wide) {
    const auto word = [&](int i) -> unsigned {
        if constexpr (std::is_same_v<T, float>) {
            return __float_as_uint(wide[i]);
        } else {
#if __CUDA_ARCH__ >= 800
            unsigned pair;
            if constexpr (std::is_same_v<T, Float16>) {
                asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(wide[2 * i + 1]), "f"(wide[2 * i]));
            } else {
                asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(wide[2 * i + 1]), "f"(wide[2 * i]));
            }
            return pair;
#else
            return Narrow<T>(wide[2 * i]).bits | unsigned{Narrow<T>(wide[2 * i + 1]).bits} << 16;
#endif
        }
    };
    return {word(0), word(1), word(2), word(3)};
}

// These two are for pack `i` of a row that is dense and aligned, and whose type is known only at run time.
template <int kItems>
__device__ Pack<float, kItems> PackAt(const core::Row& row, std::int64_t i) {
    const auto load = [&]<class T>(const T* items) {
        return WidenPack(Pack<T, kItems>(reinterpret_cast<const Pack<T, kItems>*>(items)[i]));
    };
    if (row.type == X_FLOAT) return load(row.Address<float>());
    return row.type == X_FLOAT16 ? load(row.Address<Float16>()) : load(row.Address<BFloat16>());
}

template <int kItems>
__device__ void SetPack(const core::Row& row, std::int64_t i, const Pack<float, kItems>& wide) {
    const auto store = [&]<class T>(T* items) {
        reinterpret_cast<Pack<T, kItems>*>(items)[i] = NarrowPack<T>(wide);
    };
    if (row.type == X_FLOAT) return store(row.Address<float>());
    row.type == X_FLOAT16 ? store(row.Address<Float16>()) : store(row.Address<BFloat16>());
}

}  // namespace kbest::math
