// How the CPU kernels read items as keys.
//
// A CPU key is the key of select/order.h with its top bit flipped and sign-extended to 32 bits, or to 64 for
// 8-byte items, since vectors compare signed integers best. No kernel does floating-point arithmetic, so
// flush-to-zero modes and trap masks cannot change a result.
#pragma once

#include <kbest/dtype.h>

#include <cstdint>
#include <type_traits>

#include "select/order.h"

namespace kbest::select::cpu {

struct ItemFormat {
    int size = 4;               // bytes
    std::int64_t infinity = 0;  // the bits of +inf; 0 for an integer type
    bool largest = true;
};

template <class T>
using KeyFor = std::conditional_t<sizeof(T) == 8, std::int64_t, std::int32_t>;

// Calls `visit` with a value of the C++ type that stores `type`.
template <class Visitor>
auto VisitType(TENSOR_DATA_TYPE type, Visitor visit) {
    switch (type) {
        case X_INT:
            return visit(std::int32_t{});
        case X_INT8:
            return visit(std::int8_t{});
        case X_INT64:
            return visit(std::int64_t{});
        case X_FLOAT16:
            return visit(Float16{});
        case X_BFLOAT16:
            return visit(BFloat16{});
        case X_DOUBLE:
            return visit(double{});
        case X_FLOAT:
            break;
    }
    return visit(float{});
}

inline ItemFormat FormatOf(TENSOR_DATA_TYPE type, bool largest) {
    return VisitType(type, [largest]<class T>(T) {
        ItemFormat format{.size = sizeof(T), .largest = largest};
        if constexpr (Order<T>::kIsFloat) format.infinity = Order<T>::kInfinity;
        return format;
    });
}

// The key of select/order.h that a CPU key stands for.
template <class T>
constexpr Bits<T> ToOrderKey(KeyFor<T> key) {
    return static_cast<Bits<T>>(key) ^ Order<T>::kSign;
}

}  // namespace kbest::select::cpu
