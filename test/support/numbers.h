// Tensors of any type from plain numbers and back, in row-major order.
#pragma once

#include <gtest/gtest.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_view.h>

#include <array>
#include <cstddef>
#include <limits>
#include <random>
#include <type_traits>
#include <vector>

#include "support/encoding.h"

namespace kbest::test {

using Sizes = std::vector<std::int64_t>;
using Numbers = std::vector<double>;

inline constexpr float kInf = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
inline constexpr std::array kFloatTypes = {X_FLOAT, X_FLOAT16, X_BFLOAT16};
inline constexpr std::array kRealTypes = {X_FLOAT, X_FLOAT16, X_BFLOAT16, X_DOUBLE};

// Integers keep their low bits, and other numbers go through Encode.
template <class T = double>
XTensor TensorOf(const Shape& shape, const std::vector<T>& values, int devID,
                 TENSOR_DATA_TYPE type = X_FLOAT) {
    Rows row(type, 1, std::ssize(values), 1);
    for (std::int64_t i = 0; i < row.n; ++i) {
        const bool keepsBits = std::is_integral_v<T> && IsInteger(type);
        row.SetBits(i, keepsBits ? static_cast<std::uint64_t>(values[i])
                                 : Encode(type, static_cast<double>(values[i])));
    }
    return CopyToDevice(WrapTensor(row.bytes.data(), shape, type), devID);
}

// A tensor's elements as one row.
Rows Flatten(const XTensor& tensor);
inline std::vector<std::byte> BytesOf(const XTensor& tensor) { return Flatten(tensor).bytes; }
inline bool HaveSameBits(const XTensor& a, const XTensor& b) { return BytesOf(a) == BytesOf(b); }

Numbers NumbersOf(const Rows& rows, std::int64_t row = 0);
inline Numbers NumbersOf(const XTensor& tensor) { return NumbersOf(Flatten(tensor)); }
std::vector<std::int64_t> IntegersOf(const XTensor& tensor);

void Fill(XTensor& tensor, const Numbers& numbers);
// Fills the tensor with whole numbers in [least, most], and returns them. Small ones add up exactly in float.
Numbers FillRandomly(XTensor& tensor, std::int64_t least, std::int64_t most, std::mt19937_64& random);

// Whether the tensor holds these numbers, each rounded to a nearest one of its type.
testing::AssertionResult Holds(const XTensor& tensor, const Numbers& expected);

// An output that shows whether it was written.
inline constexpr int kMark = 77;
XTensor Marked(const Shape& shape, TENSOR_DATA_TYPE type, int devID);
bool IsAllMarked(const XTensor& tensor);

std::int64_t CountOf(const Sizes& sizes, std::size_t first, std::size_t end);
Sizes RandomSizes(std::size_t order, const Sizes& choices, std::mt19937_64& random);

}  // namespace kbest::test
