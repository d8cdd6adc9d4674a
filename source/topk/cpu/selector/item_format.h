// How the CPU kernels read items as keys.
//
// A CPU key is the key of select/order.h with its top bit flipped and sign-extended to 32 bits, or to 64 for
// 8-byte items, since vectors compare signed integers best. No kernel treats an item as a float, so
// flush-to-zero modes and trap masks cannot change a result.
#pragma once

#include <kbest/dtype_traits.h>

#include <cstdint>
#include <limits>
#include <type_traits>

#include "select/order.h"

namespace kbest::select::cpu {

struct ItemFormat {
    int size = 4;               // bytes
    std::int64_t infinity = 0;  // the bits of +inf; 0 for an integer type
    bool largest = true;
    bool isUnsigned = false;
    std::int64_t flips = 0;  // the bits to invert last when making a key
};

template <class T>
using KeyFor = std::conditional_t<sizeof(T) == 8, std::int64_t, std::int32_t>;

inline ItemFormat FormatOf(TENSOR_DATA_TYPE type, bool largest) {
    return DispatchKeyType(type, [=]<class T>(std::type_identity<T>) {
        ItemFormat format{
            .size = sizeof(T), .largest = largest, .isUnsigned = IsUnsigned(type), .flips = largest ? 0 : -1};
        if constexpr (Order<T>::kIsFloat) {
            format.infinity = Order<T>::kInfinity;
        } else if (format.isUnsigned) {
            format.flips ^= std::numeric_limits<T>::min();
        }
        return format;
    });
}

// How far a key is below a better one.
constexpr std::uint64_t Distance(std::int64_t best, std::int64_t key) {
    return static_cast<std::uint64_t>(best) - static_cast<std::uint64_t>(key);
}

// The key of select/order.h that a CPU key stands for.
template <class T>
constexpr Bits<T> ToOrderKey(KeyFor<T> key) {
    return static_cast<Bits<T>>(key) ^ Order<T>::kSign;
}

}  // namespace kbest::select::cpu
