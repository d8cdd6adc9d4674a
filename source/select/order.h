// The one order that every operator, device and algorithm follows.
//
// A value maps to an unsigned key of its own width, and a greater key is a better value. Every NaN maps to
// the greatest key, and -0.0 to the key of +0.0. Among equal keys the lower index wins. Keys forget NaN
// payloads and the sign of zero, so results take those values from the input again.
#pragma once

#include <kbest/dtype.h>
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
    static constexpr Bits kLeast = kSign;
    static constexpr Bits kGreatest = static_cast<Bits>(~kSign);

    KBEST_HOST_DEVICE static constexpr Bits AscendingKey(Bits bits) { return bits ^ kSign; }
    KBEST_HOST_DEVICE static constexpr Bits FromAscendingKey(Bits key) { return key ^ kSign; }
    KBEST_HOST_DEVICE static constexpr bool IsAmbiguous(Bits /*key*/) { return false; }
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
struct Order<std::int32_t> : IntegerOrder<std::uint32_t> {};
template <>
struct Order<std::int64_t> : IntegerOrder<std::uint64_t> {};

// The unsigned integer that holds a T's bits, and its key.
template <class T>
using Bits = typename Order<T>::Bits;

template <class T>
KBEST_HOST_DEVICE constexpr Bits<T> ToKey(Bits<T> bits, bool largest) {
    const Bits<T> key = Order<T>::AscendingKey(bits);
    return largest ? key : static_cast<Bits<T>>(~key);
}

// A value with this key. It has the input's bits unless IsAmbiguous(key).
template <class T>
KBEST_HOST_DEVICE constexpr Bits<T> FromKey(Bits<T> key, bool largest) {
    return Order<T>::FromAscendingKey(largest ? key : static_cast<Bits<T>>(~key));
}

// Whether several bit patterns share this key.
template <class T>
KBEST_HOST_DEVICE constexpr bool IsAmbiguous(Bits<T> key, bool largest) {
    return Order<T>::IsAmbiguous(largest ? key : static_cast<Bits<T>>(~key));
}

// The value of a slot that a short row cannot fill.
template <class T>
KBEST_HOST_DEVICE constexpr Bits<T> WorstValue(bool largest) {
    return largest ? Order<T>::kLeast : Order<T>::kGreatest;
}

}  // namespace kbest::select
