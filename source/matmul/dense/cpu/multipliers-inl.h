// The ways to multiply a vector of packed words by an input's word, for the tile of tiles-inl.h. Compiled
// once for each Highway target.
//
// A step takes kLines lines of each panel, in kPasses passes. Each pass takes kInputBytes of each row.
#if defined(KBEST_DENSE_MULTIPLIERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KBEST_DENSE_MULTIPLIERS_INL_H
#undef KBEST_DENSE_MULTIPLIERS_INL_H
#else
#define KBEST_DENSE_MULTIPLIERS_INL_H
#endif

#include <hwy/highway.h>

#include <cstring>

#include "matmul/dense/cpu/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::dense::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vector = hn::Vec<Tag<T>>;

template <class T>
HWY_INLINE Vector<T> LoadWords(const std::byte* words) {
    return hn::LoadU(Tag<T>(), reinterpret_cast<const T*>(words));
}

template <class T>
HWY_INLINE Vector<T> BroadcastWord(const std::byte* word) {
    T value;
    std::memcpy(&value, word, sizeof(T));
    return hn::Set(Tag<T>(), value);
}

// One word at a time, as it is.
template <class T>
struct OneWord {
    using Sum = T;
    static constexpr int kRows = kMostTileRows;
    static constexpr int kLines = 1;
    static constexpr int kPasses = 1;
    static constexpr int kInputBytes = sizeof(T);

    static HWY_INLINE Vector<T> Weights(const std::byte* words, std::int64_t /*linePitch*/, int /*pass*/) {
        return LoadWords<T>(words);
    }
    static HWY_INLINE Vector<T> Input(const std::byte* word) { return BroadcastWord<T>(word); }
};

template <class T>
struct Floats : OneWord<T> {
    static HWY_INLINE Vector<T> Add(Vector<T> sum, Vector<T> input, Vector<T> weights) {
        return hn::MulAdd(input, weights, sum);
    }
};

// Widens the first bfloat16 of each word, and then the second. The inputs are floats.
struct WidenedBFloat16s : Floats<float> {
    static constexpr int kRows = 5;  // since the words and a mask take registers too
    static constexpr int kPasses = 2;

    static HWY_INLINE Vector<float> Weights(const std::byte* words, std::int64_t /*linePitch*/, int pass) {
        const auto pairs = LoadWords<std::uint32_t>(words);
        return hn::BitCast(Tag<float>(), pass == 0
                                             ? hn::ShiftLeft<16>(pairs)
                                             : hn::And(pairs, hn::Set(Tag<std::uint32_t>(), 0xFFFF0000U)));
    }
};

using Integers = Vector<std::int32_t>;

// Byte `place` of each word, with its sign.
HWY_INLINE Integers SignedByte(Integers words, int place) {
    return hn::ShiftRight<24>(hn::ShiftLeftSame(words, 24 - 8 * place));
}

#if HWY_TARGET == HWY_SSE4 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

#undef KBEST_X86
#if HWY_TARGET == HWY_AVX3
#define KBEST_X86(name) _mm512_##name
#elif HWY_TARGET == HWY_AVX2
#define KBEST_X86(name) _mm256_##name
#else
#define KBEST_X86(name) _mm_##name
#endif

// Adds up two words' products in 16 bits, for which panels.h leaves room.
struct Int8s {
    using Sum = std::int32_t;
    static constexpr int kRows = 4;
    static constexpr int kLines = 2;
    static constexpr int kPasses = 1;
    static constexpr int kInputBytes = 2 * kWordBytes;

    struct Two {
        Integers first, second;
    };

    static HWY_INLINE Two Weights(const std::byte* words, std::int64_t linePitch, int /*pass*/) {
        return {LoadWords<Sum>(words), LoadWords<Sum>(words + linePitch)};
    }
    static HWY_INLINE Two Input(const std::byte* words) {
        return {BroadcastWord<Sum>(words), BroadcastWord<Sum>(words + kWordBytes)};
    }
    static HWY_INLINE Integers Add(Integers sum, const Two& input, const Two& weights) {
        const auto quads =
            KBEST_X86(add_epi16)(KBEST_X86(maddubs_epi16)(input.first.raw, weights.first.raw),
                                 KBEST_X86(maddubs_epi16)(input.second.raw, weights.second.raw));
        const auto products = KBEST_X86(madd_epi16)(quads, KBEST_X86(set1_epi16)(1));
        auto raw = sum.raw;
        // With an intrinsic here, GCC moves the sums from register to register, or spills them.
#if HWY_TARGET == HWY_SSE4
        raw = _mm_add_epi32(raw, products);
#else
        asm("vpaddd %1, %0, %0" : "+v"(raw) : "v"(products));
#endif
        return Integers{raw};
    }
};

#else

struct Int8s : OneWord<std::int32_t> {
    static constexpr int kRows = 4;
    static constexpr int kPasses = kWordBytes;
    static constexpr int kInputBytes = 1;

    static HWY_INLINE Integers Weights(const std::byte* words, std::int64_t /*linePitch*/, int pass) {
        return SignedByte(LoadWords<Sum>(words), pass);
    }
    static HWY_INLINE Integers Input(const std::byte* level) {
        return hn::Set(Tag<Sum>(), static_cast<Sum>(*level));
    }
    static HWY_INLINE Integers Add(Integers sum, Integers input, Integers weights) {
        return hn::Add(sum, hn::Mul(input, weights));
    }
};

#endif

// The dot instructions are in assembly, since their intrinsics would each need a Highway target of their own.
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
struct VnniInt8s : OneWord<std::int32_t> {
    static HWY_INLINE Integers Add(Integers sum, Integers input, Integers weights) {
        auto raw = sum.raw;
#if HWY_TARGET == HWY_AVX3
        asm("vpdpbusd %2, %1, %0" : "+v"(raw) : "v"(input.raw), "v"(weights.raw));
#else
        asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(raw) : "x"(input.raw), "x"(weights.raw));
#endif
        return Integers{raw};
    }
};
#endif

#if HWY_TARGET == HWY_AVX3
// The inputs are bfloat16 too.
struct PairedBFloat16s : OneWord<float> {
    static HWY_INLINE Vector<float> Add(Vector<float> sum, Vector<float> input, Vector<float> weights) {
        auto raw = sum.raw;
        asm("vdpbf16ps %2, %1, %0" : "+v"(raw) : "v"(input.raw), "v"(weights.raw));
        return Vector<float>{raw};
    }
};
#endif

}  // namespace kbest::dense::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
