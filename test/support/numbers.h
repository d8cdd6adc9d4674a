// Tensors of any type as doubles in row-major order, for the tests of Gather, SumDim and MatrixMul.
#pragma once

#include <gmock/gmock.h>
#include <kbest/error.h>
#include <kbest/graph.h>
#include <kbest/tensor_init.h>

#include <array>
#include <cstring>
#include <functional>
#include <random>
#include <vector>

#include "support/encoding.h"
#include "support/errors.h"

namespace kbest::test::numbers {

using Sizes = std::vector<std::int64_t>;
using Numbers = std::vector<double>;

inline constexpr std::array kRealTypes = {X_FLOAT, X_FLOAT16, X_BFLOAT16, X_DOUBLE};

inline void Fill(XTensor& tensor, const Numbers& numbers) {
    std::vector<char> bytes(tensor.GetDataSizeInChar());
    for (std::size_t i = 0; i < numbers.size(); ++i) {
        const std::uint64_t bits = Encode(tensor.dataType, numbers[i]);
        std::memcpy(&bytes.at(i * tensor.unitSize), &bits, tensor.unitSize);
    }
    tensor.SetData(bytes.data(), tensor.unitNum);
}

inline XTensor TensorOf(const Shape& shape, const Numbers& numbers, int devID,
                        TENSOR_DATA_TYPE type = X_FLOAT) {
    XTensor tensor = MakeTensor(shape, type, devID);
    Fill(tensor, numbers);
    return tensor;
}

inline Numbers NumbersOf(const XTensor& tensor) {
    std::vector<char> bytes(tensor.GetDataSizeInChar());
    tensor.GetData(bytes.data(), tensor.unitNum);
    Numbers numbers(tensor.unitNum);
    for (std::size_t i = 0; i < numbers.size(); ++i) {
        std::uint64_t bits = 0;
        std::memcpy(&bits, &bytes[i * tensor.unitSize], tensor.unitSize);
        numbers[i] = IsInteger(tensor.dataType) ? static_cast<double>(DecodeInteger(tensor.dataType, bits))
                                                : DecodeFloat(tensor.dataType, bits);
    }
    return numbers;
}

// Fills the tensor with whole numbers in [least, most], and returns them. Small ones add up exactly in float.
inline Numbers FillRandomly(XTensor& tensor, std::int64_t least, std::int64_t most, std::mt19937_64& random) {
    Numbers numbers(tensor.unitNum);
    for (double& number : numbers)
        number = static_cast<double>(least + static_cast<std::int64_t>(random() % (most - least + 1)));
    Fill(tensor, numbers);
    return numbers;
}

// Whether the tensor holds these numbers, each rounded to a nearest one of its type.
inline testing::AssertionResult Holds(const XTensor& tensor, const Numbers& expected) {
    const Numbers actual = NumbersOf(tensor);
    if (actual.size() != expected.size())
        return testing::AssertionFailure() << "its shape is " << tensor.ShapeString();
    const double slack = tensor.dataType == X_FLOAT16 ? 0x1p-11 : tensor.dataType == X_BFLOAT16 ? 0x1p-8 : 0;
    for (std::size_t i = 0; i < actual.size(); ++i) {
        if (std::abs(actual[i] - expected[i]) <= slack * std::abs(expected[i])) continue;
        return testing::AssertionFailure() << DataTypeName(tensor.dataType) << " " << tensor.ShapeString()
                                           << " has " << actual[i] << " for " << expected[i] << " at " << i;
    }
    return testing::AssertionSuccess();
}

inline std::int64_t CountOf(const Sizes& sizes, std::size_t first, std::size_t end) {
    std::int64_t count = 1;
    for (std::size_t axis = first; axis < end; ++axis) count *= sizes[axis];
    return count;
}

inline Sizes RandomSizes(std::size_t order, const Sizes& choices, std::mt19937_64& random) {
    Sizes sizes(order);
    for (std::int64_t& size : sizes) size = choices[random() % choices.size()];
    return sizes;
}

// Captures a call on GPU 0, lets `change` write new inputs, and replays it.
inline void ReplayAfter(const std::function<void(const Context&)>& call,
                        const std::function<void()>& change) {
    const Context context{.stream = Stream::Create(0)};
    Context{}.Synchronize();
    const Graph graph = Graph::Capture(context.stream, [&] { call(context); });
    change();
    Context{}.Synchronize();
    graph.Launch();
    context.Synchronize();
}

}  // namespace kbest::test::numbers
