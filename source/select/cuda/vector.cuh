// Sixteen bytes of elements in registers.
#pragma once

#include "select/cuda/item.cuh"
#include "select/cuda/sizes.h"

namespace kbest::select {

template <class T>
struct alignas(kVectorBytes) Vector {
    static constexpr int kWidth = kVectorBytes / sizeof(T);
    unsigned word[4];

    __device__ static Vector Load(const void* aligned) {
        const uint4 raw = *static_cast<const uint4*>(aligned);
        return {{raw.x, raw.y, raw.z, raw.w}};
    }

    __device__ static Vector Of(const Bits<T> (&elements)[kWidth]) {
        Vector result;
        memcpy(result.word, elements, kVectorBytes);
        return result;
    }

    // `i` must be known at compile time, or the vector leaves its registers.
    __device__ Bits<T> operator[](int i) const {
        if constexpr (sizeof(T) == 8) {
            return static_cast<Bits<T>>(word[2 * i + 1]) << 32 | word[2 * i];
        } else {
            constexpr int kPerWord = 4 / sizeof(T);
            return static_cast<Bits<T>>(word[i / kPerWord] >> (i % kPerWord * 8 * sizeof(T)));
        }
    }
};

#if __CUDA_ARCH__ >= 800
// The better of two words, element by element. NaN is the greatest value, so max must keep it and min drop
// it.
template <class T>
__device__ unsigned BetterWord(unsigned a, unsigned b, bool largest) {
    unsigned greater = 0;
    unsigned lesser = 0;
    if constexpr (std::is_same_v<T, float>) {
        asm("max.NaN.f32 %0, %1, %2;" : "=r"(greater) : "r"(a), "r"(b));
        asm("min.f32 %0, %1, %2;" : "=r"(lesser) : "r"(a), "r"(b));
    } else if constexpr (std::is_same_v<T, Float16>) {
        asm("max.NaN.f16x2 %0, %1, %2;" : "=r"(greater) : "r"(a), "r"(b));
        asm("min.f16x2 %0, %1, %2;" : "=r"(lesser) : "r"(a), "r"(b));
    } else {
        asm("max.NaN.bf16x2 %0, %1, %2;" : "=r"(greater) : "r"(a), "r"(b));
        asm("min.bf16x2 %0, %1, %2;" : "=r"(lesser) : "r"(a), "r"(b));
    }
    return largest ? greater : lesser;
}

// Compares in the elements' own type, and makes one key instead of four or eight.
template <class T>
__device__ Bits<T> BestFloat(const Vector<T>& v, bool largest) {
    unsigned best = BetterWord<T>(BetterWord<T>(v.word[0], v.word[1], largest),
                                  BetterWord<T>(v.word[2], v.word[3], largest), largest);
    if constexpr (sizeof(T) == 2) best = BetterWord<T>(best, best >> 16, largest);
    return static_cast<Bits<T>>(best);
}
#endif

template <class T>
__device__ Key<T> BestKey(const Vector<T>& v, bool largest) {
#if __CUDA_ARCH__ >= 800
    if constexpr (Order<T>::kIsFloat && sizeof(T) <= 4) {
        return KeyOf<T>(largest ? BestFloat(v, true) : BestFloat(v, false), largest);
    } else
#endif
    {
        Key<T> best = 0;
#pragma unroll
        for (int i = 0; i < Vector<T>::kWidth; ++i) best = max(best, KeyOf<T>(v[i], largest));
        return best;
    }
}

}  // namespace kbest::select
