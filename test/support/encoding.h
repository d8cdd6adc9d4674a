// Bit patterns to numbers and back, written apart from the library so that tests do not share its mistakes.
#pragma once

#include <kbest/dtype.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "support/rows.h"

namespace kbest::test {

constexpr std::uint64_t SignBit(TENSOR_DATA_TYPE type) {
    return std::uint64_t{1} << (8 * UnitSize(type) - 1);
}

// The bits of +inf, or of the greatest integer.
constexpr std::uint64_t GreatestBits(TENSOR_DATA_TYPE type) {
    switch (type) {
        case X_BOOL:
            return 1;
        case X_FLOAT16:
            return 0x7C00;
        case X_BFLOAT16:
            return 0x7F80;
        case X_FLOAT:
            return 0x7F800000;
        case X_DOUBLE:
            return 0x7FF0000000000000;
        default:
            return IsUnsigned(type) ? SignBit(type) * 2 - 1 : SignBit(type) - 1;
    }
}

// The bits of -inf, or of the least integer.
constexpr std::uint64_t LeastBits(TENSOR_DATA_TYPE type) {
    if (IsUnsigned(type)) return 0;
    return IsInteger(type) ? SignBit(type) : SignBit(type) | GreatestBits(type);
}

// A uint64 of 2^63 or more wraps around.
inline std::int64_t DecodeInteger(TENSOR_DATA_TYPE type, std::uint64_t bits) {
    return static_cast<std::int64_t>(IsUnsigned(type) ? bits : (bits ^ SignBit(type)) - SignBit(type));
}

// A number that is greater for a greater integer.
inline std::int64_t RankOfInteger(TENSOR_DATA_TYPE type, std::uint64_t bits) {
    return IsUnsigned(type) ? static_cast<std::int64_t>(bits - SignBit(type)) : DecodeInteger(type, bits);
}

// Data for an unsigned type is made for the signed one of its width, and then shifted up.
constexpr TENSOR_DATA_TYPE SignedTypeOf(TENSOR_DATA_TYPE type) {
    if (type == X_UINT8 || type == X_BOOL) return X_INT8;
    if (type == X_UINT16) return X_INT16;
    if (type == X_UINT32) return X_INT;
    return type == X_UINT64 ? X_INT64 : type;
}

constexpr std::uint64_t FromSignedBits(TENSOR_DATA_TYPE type, std::uint64_t bits) {
    if (type == X_BOOL) return (bits & 0x80) == 0 ? 1 : 0;
    return IsUnsigned(type) ? bits ^ SignBit(type) : bits;
}

// The types that sums and scans take.
inline constexpr TENSOR_DATA_TYPE kSummedTypes[] = {X_INT,    X_INT8,     X_FLOAT, X_FLOAT16,
                                                    X_DOUBLE, X_BFLOAT16, X_INT64};

inline double DecodeFloat(TENSOR_DATA_TYPE type, std::uint64_t bits) {
    if (type == X_DOUBLE) return std::bit_cast<double>(bits);
    if (type == X_FLOAT) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    if (type == X_BFLOAT16) return std::bit_cast<float>(static_cast<std::uint32_t>(bits << 16));
    const std::uint64_t exponent = bits >> 10 & 31;
    const std::uint64_t fraction = bits & 1023;
    const double sign = (bits & 0x8000) != 0 ? -1 : 1;
    if (exponent == 31) {
        return fraction == 0 ? sign * std::numeric_limits<double>::infinity()
                             : std::numeric_limits<double>::quiet_NaN();
    }
    const std::uint64_t units = exponent == 0 ? fraction : (1024 + fraction) << (exponent - 1);
    return sign * static_cast<double>(units) * 0x1p-24;
}

// Rounds towards zero, and saturates. Only a float type takes NaN.
inline std::uint64_t Encode(TENSOR_DATA_TYPE type, double value) {
    if (std::isnan(value)) return SignBit(type) | GreatestBits(type) | 1;
    if (IsUnsigned(type)) {
        if (value >= static_cast<double>(GreatestBits(type))) return GreatestBits(type);
        return static_cast<std::uint64_t>(std::max(value, 0.0));
    }
    if (IsInteger(type)) {
        const auto bound = static_cast<double>(SignBit(type));
        if (value >= bound) return GreatestBits(type);
        return static_cast<std::uint64_t>(static_cast<std::int64_t>(std::max(value, -bound)));
    }
    if (type == X_DOUBLE) return std::bit_cast<std::uint64_t>(value);
    const auto single = std::bit_cast<std::uint32_t>(static_cast<float>(value));
    if (type == X_FLOAT) return single;
    if (type == X_BFLOAT16) return single >> 16;
    const std::uint32_t sign = single >> 16 & 0x8000;
    if (std::abs(value) < 0x1p-14) return sign | static_cast<std::uint32_t>(std::abs(value) * 0x1p24);
    return sign | std::min<std::uint32_t>(((single & 0x7FFFFFFF) >> 13) - (112 << 10), 0x7C00);
}

}  // namespace kbest::test
