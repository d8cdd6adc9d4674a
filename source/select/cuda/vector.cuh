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

    // For global memory that is too large to stay cached anyway, so that it evicts nothing useful.
    __device__ static Vector LoadOnce(const void* aligned) {
#if __CUDA_ARCH__ >= 800
        Vector v;
        asm volatile("ld.global.L1::no_allocate.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(v.word[0]), "=r"(v.word[1]), "=r"(v.word[2]), "=r"(v.word[3])
                     : "l"(aligned));
        return v;
#else
        return Load(aligned);
#endif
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
// The better of two words, element by element. NaN is the greatest value, so max keeps it and min drops it.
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

// The keys of two 16-bit floats at once, by the steps of KeyOf<float>.
template <class T>
__device__ unsigned KeyPair(unsigned word, bool largest) {
    unsigned plain = 0;
    if constexpr (std::is_same_v<T, Float16>) {
        asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(plain) : "r"(word), "r"(0x3C003C00U), "r"(0U));
    } else {
        asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(plain) : "r"(word), "r"(0x3F803F80U), "r"(0U));
    }
    unsigned negative = 0;  // all ones in a negative half
    asm("prmt.b32 %0, %1, 0, 0xBB99;" : "=r"(negative) : "r"(plain));
    return ((plain ^ (negative | 0x80008000U)) + (negative & 0x00010001U)) ^ (largest ? 0U : ~0U);
}
#endif

template <class T>
__device__ void KeysOf(const Vector<T>& v, Ranking ranking, Key<T> (&keys)[Vector<T>::kWidth]) {
#pragma unroll
    for (int i = 0; i < Vector<T>::kWidth; ++i) {
#if __CUDA_ARCH__ >= 800
        if constexpr (Order<T>::kIsFloat && sizeof(T) == 2) {
            keys[i] = KeyPair<T>(v.word[i / 2], ranking.largest) >> (i % 2 * 16) & 0xFFFFU;
        } else
#endif
        {
            keys[i] = KeyOf<T>(v[i], ranking);
        }
    }
}

template <class T>
__device__ Key<T> BestKey(const Vector<T>& v, Ranking ranking) {
#if __CUDA_ARCH__ >= 800
    if constexpr (Order<T>::kIsFloat && sizeof(T) <= 4) {
        return KeyOf<T>(ranking.largest ? BestFloat(v, true) : BestFloat(v, false), ranking);
    } else
#endif
    {
        Key<T> best = 0;
#pragma unroll
        for (int i = 0; i < Vector<T>::kWidth; ++i) best = max(best, KeyOf<T>(v[i], ranking));
        return best;
    }
}

}  // namespace kbest::select
