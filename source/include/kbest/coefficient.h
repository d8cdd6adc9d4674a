// How an operator takes NiuTensor's positional alpha and beta.
#pragma once

#include <kbest/export.h>

#include <type_traits>

namespace KBEST_EXPORT kbest {

// A parameter that takes any number but a bool. It does not take `{}`, which means default options.
struct Coefficient {
    template <class T>
    requires(std::is_arithmetic_v<T> && !std::is_same_v<T, bool>) Coefficient(T number)
        : value(static_cast<double>(number)) {}  // NOLINT(google-explicit-constructor)

    double value;
};

}  // namespace kbest
