// A tensor as numbered rows, and its elements in the types that reductions, scans and softmax compute in.
#pragma once

#include <kbest/dtype.h>
#include <kbest/host_device.h>

#include <cstdint>
#include <type_traits>

#include "front/operand.h"
#include "math/convert.h"

namespace kbest::reduce {

// Each element type is computed in a wide one: float, double or int64.
constexpr TENSOR_DATA_TYPE WideType(TENSOR_DATA_TYPE type) {
    if (type == X_FLOAT16 || type == X_BFLOAT16) return X_FLOAT;
    return type == X_INT || type == X_INT8 ? X_INT64 : type;
}

// Calls visit(Wide{}).
template <class Visit>
void VisitWideType(TENSOR_DATA_TYPE type, Visit visit) {
    if (WideType(type) == X_FLOAT) return visit(float{});
    if (WideType(type) == X_DOUBLE) return visit(double{});
    visit(std::int64_t{});
}

// Calls visit(T{}) for an element type that is computed in Wide.
template <class Wide, class Visit>
KBEST_HOST_DEVICE void VisitElementType([[maybe_unused]] TENSOR_DATA_TYPE type, Visit visit) {
    if constexpr (std::is_same_v<Wide, float>) {
        if (type == X_FLOAT16) return visit(Float16{});
        if (type == X_BFLOAT16) return visit(BFloat16{});
    } else if constexpr (std::is_integral_v<Wide>) {
        if (type == X_INT) return visit(std::int32_t{});
        if (type == X_INT8) return visit(std::int8_t{});
    }
    visit(Wide{});
}

// The same for an input, which may also hold integers that are read as doubles.
template <class Wide, class Visit>
void VisitInputType(TENSOR_DATA_TYPE type, Visit visit) {
    if constexpr (std::is_same_v<Wide, double>) {
        if (type != X_DOUBLE) return VisitElementType<std::int64_t>(type, visit);
    }
    VisitElementType<Wide>(type, visit);
}

template <class Wide, class T>
KBEST_HOST_DEVICE Wide ToWide(T item) {
    if constexpr (std::is_class_v<T>) {
        return math::Widen(item);
    } else {
        return static_cast<Wide>(item);
    }
}

// An integer keeps its low bits.
template <class T, class Wide>
KBEST_HOST_DEVICE T FromWide(Wide value) {
    if constexpr (std::is_class_v<T>) {
        return math::Narrow<T>(value);
    } else {
        return static_cast<T>(value);
    }
}

// Integers wrap around.
template <class Wide>
KBEST_HOST_DEVICE Wide Plus(Wide a, Wide b) {
    if constexpr (std::is_integral_v<Wide>) {
        return static_cast<Wide>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
    } else {
        return a + b;
    }
}

// Row (o, j) of the operand has the number o * innerCount + j.
struct RowView : front::Operand {
    TENSOR_DATA_TYPE type = X_FLOAT;
    std::int64_t rows = 0;
    std::int64_t n = 0;
    std::int64_t innerCount = 1;

    static RowView Dense(void* data, TENSOR_DATA_TYPE type, std::int64_t rows, std::int64_t n) {
        return {{.data = data, .outer = n, .along = 1}, type, rows, n};
    }

    // Whether neighbouring rows lie closer together than a row's own items.
    [[nodiscard]] bool IsColumnar() const {
        return innerCount > 1 && (inner < 0 ? -inner : inner) < (along < 0 ? -along : along);
    }

    template <class T>
    [[nodiscard]] KBEST_HOST_DEVICE T* At(std::int64_t row, std::int64_t i = 0) const {
        const std::int64_t o = innerCount == 1 ? row : row / innerCount;
        return static_cast<T*>(data) + (o * outer + (row - o * innerCount) * inner + i * along);
    }

    // A row's first element, or its only one.
    template <class Wide>
    [[nodiscard]] KBEST_HOST_DEVICE Wide Read(std::int64_t row) const {
        Wide value{};
        VisitElementType<Wide>(type, [&]<class T>(T) { value = ToWide<Wide>(*At<T>(row)); });
        return value;
    }
    template <class Wide>
    KBEST_HOST_DEVICE void Write(std::int64_t row, Wide value) const {
        VisitElementType<Wide>(type, [&]<class T>(T) { *At<T>(row) = FromWide<T>(value); });
    }
};

}  // namespace kbest::reduce
