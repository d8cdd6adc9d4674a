// The one order that every operator, device and algorithm follows.
//
// A value maps to an unsigned key of its own width, and a greater key is a better value. Every NaN maps to
// the greatest key, and -0.0 to the key of +0.0. Among equal keys the lower index wins. Keys forget NaN
// payloads and the sign of zero, so results take those values from the input again.
#pragma once

#include <kbest/dtype_traits.h>
#include <kbest/host_device.h>

#include <cstdint>

namespace kbest::select {

// The order of an IEEE float whose infinity has the given bits.
template <class Unsigned, Unsigned kInfinityBits>
struct FloatOrder {
    using Bits = Unsigned;
    static constexpr bool kIsFloat = true;
    static constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
    static constexpr Bits kInfinity = kInfinityBits;
    static constexpr Bits kLeast = kSign | kInfinity;
    static constexpr Bits kGreatest = kInfinity;
    static constexpr Bits kNanKey = static_cast<Bits>(~Bits{0});

    KBEST_HOST_DEVICE static constexpr Bits AscendingKey(Bits bits) {
        const Bits magnitude = bits & static_cast<Bits>(~kSign);
        if (magnitude > kInfinity) return kNanKey;
        return static_cast<Bits>((bits & kSign) != 0 ? kSign - magnitude : kSign + magnitude);
    }
    KBEST_HOST_DEVICE static constexpr Bits FromAscendingKey(Bits key) {
        return static_cast<Bits>(key >= kSign ? key - kSign : (kSign - key) | kSign);
    }
    KBEST_HOST_DEVICE static constexpr bool IsAmbiguous(Bits key) { return key == kNanKey || key == kSign; }
};

// The order of a two's complement integer.
template <class Unsigned>
struct IntegerOrder {
    using Bits = Unsigned;
    static constexpr bool kIsFloat = false;
    static constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
};

template <class T>
struct Order;
template <>
struct Order<float> : FloatOrder<std::uint32_t, 0x7F800000U> {};
template <>
struct Order<double> : FloatOrder<std::uint64_t, 0x7FF0000000000000ULL> {};
template <>
struct Order<Float16> : FloatOrder<std::uint16_t, 0x7C00U> {};
template <>
struct Order<BFloat16> : FloatOrder<std::uint16_t, 0x7F80U> {};
template <>
struct Order<std::int8_t> : IntegerOrder<std::uint8_t> {};
template <>
struct Order<std::int16_t> : IntegerOrder<std::uint16_t> {};
template <>
struct Order<std::int32_t> : IntegerOrder<std::uint32_t> {};
template <>
struct Order<std::int64_t> : IntegerOrder<std::uint64_t> {};

// The unsigned integer that holds a T's bits, and its key.
template <class T>
using Bits = typename Order<T>::Bits;

// The types that selection is compiled for. An unsigned type shares the code of the signed one of its width,
// since their keys differ only in the top bit.
using KeyTypes =
    TypeSet<float, Float16, BFloat16, double, std::int8_t, std::int16_t, std::int32_t, std::int64_t>;

KBEST_HOST_DEVICE constexpr TENSOR_DATA_TYPE KeyTypeOf(TENSOR_DATA_TYPE type) {
    if (!IsUnsigned(type)) return type;
    const int size = UnitSize(type);
    return size == 1 ? X_INT8 : size == 2 ? X_INT16 : size == 4 ? X_INT : X_INT64;
}

// As DispatchDataType, with the one of KeyTypes that stands for `type`.
template <class Function>
KBEST_HOST_DEVICE decltype(auto) DispatchKeyType(TENSOR_DATA_TYPE type, Function&& function) {
    return DispatchDataType<KeyTypes>(KeyTypeOf(type), function);
}

// What such code needs to know at run time.
struct Ranking {
    bool largest = true;
    bool isBool = false;
    // An integer's key is its bits with these flipped. A kernel that finds this among its arguments needs no
    // register for it.
    std::uint64_t flips = 0;

    KBEST_HOST_DEVICE static constexpr Ranking Of(TENSOR_DATA_TYPE type, bool largest) {
        const std::uint64_t sign = IsUnsigned(type) ? 0 : std::uint64_t{1} << (8 * UnitSize(type) - 1);
        return {largest, type == X_BOOL, largest ? sign : ~sign};
    }
};

template <class T>
KBEST_HOST_DEVICE constexpr Bits<T> ToKey(Bits<T> bits, Ranking ranking) {
    if constexpr (Order<T>::kIsFloat) {
        const Bits<T> key = Order<T>::AscendingKey(bits);
        return ranking.largest ? key : static_cast<Bits<T>>(~key);
    } else {
        return bits ^ static_cast<Bits<T>>(ranking.flips);
    }
}

// A value with this key. It has the input's bits unless IsAmbiguous(key).
template <class T>
KBEST_HOST_DEVICE constexpr Bits<T> FromKey(Bits<T> key, Ranking ranking) {
    if constexpr (Order<T>::kIsFloat) {
        return Order<T>::FromAscendingKey(ranking.largest ? key : static_cast<Bits<T>>(~key));
    } else {
        return key ^ static_cast<Bits<T>>(ranking.flips);
    }
}

// Whether several bit patterns share this key.
template <class T>
KBEST_HOST_DEVICE constexpr bool IsAmbiguous([[maybe_unused]] Bits<T> key, [[maybe_unused]] Ranking ranking) {
    if constexpr (Order<T>::kIsFloat) {
        return Order<T>::IsAmbiguous(ranking.largest ? key : static_cast<Bits<T>>(~key));
    } else {
        return false;
    }
}

// The value of a slot that a short row cannot fill.
template <class T>
KBEST_HOST_DEVICE constexpr Bits<T> WorstValue(Ranking ranking) {
    if constexpr (Order<T>::kIsFloat) {
        return ranking.largest ? Order<T>::kLeast : Order<T>::kGreatest;
    } else {
        return ranking.isBool && !ranking.largest ? Bits<T>{1} : FromKey<T>(0, ranking);
    }
}

}  // namespace kbest::select
