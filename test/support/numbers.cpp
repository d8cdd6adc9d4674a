#include "support/numbers.h"

#include <kbest/tensor_init.h>

namespace kbest::test {

Rows Flatten(const XTensor& tensor) {
    Rows rows(tensor.dataType, 1, tensor.unitNum, 1);
    tensor.GetData(rows.bytes.data(), tensor.unitNum);
    return rows;
}

Numbers NumbersOf(const Rows& rows, std::int64_t row) {
    Numbers numbers(rows.n);
    const std::int64_t start = rows.Start(row);
    for (std::int64_t i = 0; i < rows.n; ++i) {
        const std::uint64_t bits = rows.Bits(start + i * rows.inner);
        numbers[i] = IsInteger(rows.dataType) ? static_cast<double>(DecodeInteger(rows.dataType, bits))
                                              : DecodeFloat(rows.dataType, bits);
    }
    return numbers;
}

std::vector<std::int64_t> IntegersOf(const XTensor& tensor) {
    const Rows row = Flatten(tensor);
    std::vector<std::int64_t> integers(row.n);
    for (std::int64_t i = 0; i < row.n; ++i) integers[i] = DecodeInteger(row.dataType, row.Bits(i));
    return integers;
}

void Fill(XTensor& tensor, const Numbers& numbers) {
    tensor.SetData(TensorOf(tensor.GetShape(), numbers, -1, tensor.dataType).data, tensor.unitNum);
}

Numbers FillRandomly(XTensor& tensor, std::int64_t least, std::int64_t most, std::mt19937_64& random) {
    Numbers numbers(tensor.unitNum);
    for (double& number : numbers)
        number = static_cast<double>(least + static_cast<std::int64_t>(random() % (most - least + 1)));
    Fill(tensor, numbers);
    return numbers;
}

testing::AssertionResult Holds(const XTensor& tensor, const Numbers& expected) {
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

XTensor Marked(const Shape& shape, TENSOR_DATA_TYPE type, int devID) {
    XTensor tensor = MakeTensor(shape, type, devID);
    tensor.SetDataFixed(type == X_BOOL ? 1 : kMark);
    return tensor;
}

bool IsAllMarked(const XTensor& tensor) {
    return HaveSameBits(tensor, Marked(tensor.GetShape(), tensor.dataType, -1));
}

std::int64_t CountOf(const Sizes& sizes, std::size_t first, std::size_t end) {
    std::int64_t count = 1;
    for (std::size_t axis = first; axis < end; ++axis) count *= sizes[axis];
    return count;
}

Sizes RandomSizes(std::size_t order, const Sizes& choices, std::mt19937_64& random) {
    Sizes sizes(order);
    for (std::int64_t& size : sizes) size = choices[random() % choices.size()];
    return sizes;
}

}  // namespace kbest::test
