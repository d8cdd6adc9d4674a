#include "support/tensors.h"

#include <kbest/memory.h>
#include <kbest/tensor_init.h>

#include <algorithm>
#include <optional>
#include <sstream>
#include <string>
#include <utility>

#include "support/encoding.h"
#include "support/parallel.h"

namespace kbest::test {
namespace {

using Slot = std::pair<std::int64_t, std::uint64_t>;  // the index, and the value's bits

void ReadRow(const Rows& values, const Rows* index, std::int64_t row, bool sorted, std::vector<Slot>& slots) {
    slots.resize(values.n);
    std::int64_t offset = values.Start(row);
    for (Slot& slot : slots) {
        slot = {index != nullptr ? DecodeInteger(index->dataType, index->Bits(offset)) : 0,
                values.Bits(offset)};
        offset += values.inner;
    }
    if (!sorted) std::sort(slots.begin(), slots.end());
}

std::string SlotText(const Slot& slot, TENSOR_DATA_TYPE type, bool hasIndex) {
    std::ostringstream text;
    if (hasIndex) text << "index " << slot.first << ", ";
    if (IsInteger(type)) {
        text << "value " << DecodeInteger(type, slot.second);
    } else {
        text << "value " << DecodeFloat(type, slot.second) << " (0x" << std::hex << slot.second << ")";
    }
    return text.str();
}

}  // namespace

XTensor ToTensor(const Rows& rows, int devID) {
    XTensor tensor = MakeTensor({rows.outer, rows.n, rows.inner}, rows.dataType, devID);
    tensor.SetData(rows.bytes.data(), tensor.unitNum);
    return tensor;
}

Rows ToRows(const XTensor& tensor, int dim) {
    std::int64_t outer = 1;
    std::int64_t inner = 1;
    for (int axis = 0; axis < tensor.order; ++axis) {
        if (axis != dim) (axis < dim ? outer : inner) *= tensor.dimSize[axis];
    }
    Rows rows(tensor.dataType, outer, tensor.dimSize[dim], inner);
    tensor.GetData(rows.bytes.data(), tensor.unitNum);
    return rows;
}

testing::AssertionResult HoldsSelection(const Selection& expected, const XTensor& values,
                                        const XTensor* index, int dim, bool sorted) {
    const Rows actual = ToRows(values, dim);
    if (actual.bytes.size() != expected.values.bytes.size() || actual.n != expected.values.n) {
        return testing::AssertionFailure()
               << "the output has the wrong shape or type: " << values.ShapeString();
    }
    const std::optional<Rows> actualIndex =
        index != nullptr ? std::optional(ToRows(*index, dim)) : std::nullopt;
    const auto firstDifference = [&](std::int64_t row, std::vector<Slot>& got, std::vector<Slot>& wanted) {
        ReadRow(actual, actualIndex ? &*actualIndex : nullptr, row, sorted, got);
        ReadRow(expected.values, actualIndex ? &expected.index : nullptr, row, sorted, wanted);
        return std::mismatch(got.begin(), got.end(), wanted.begin()).first - got.begin();
    };

    std::vector<char> isWrong(actual.Count());
    ParallelFor(actual.Count(), actual.n, [&](std::int64_t begin, std::int64_t end) {
        std::vector<Slot> got;
        std::vector<Slot> wanted;
        for (std::int64_t row = begin; row < end; ++row)
            isWrong[row] = static_cast<char>(firstDifference(row, got, wanted) < actual.n);
    });
    const std::int64_t row = std::find(isWrong.begin(), isWrong.end(), 1) - isWrong.begin();
    if (row == actual.Count()) return testing::AssertionSuccess();

    std::vector<Slot> got;
    std::vector<Slot> wanted;
    const std::int64_t slot = firstDifference(row, got, wanted);
    return testing::AssertionFailure()
           << std::count(isWrong.begin(), isWrong.end(), 1) << " of " << actual.Count()
           << " rows are wrong. Row " << row << ", slot " << slot << (sorted ? "" : " (in order of index)")
           << " has " << SlotText(got[slot], actual.dataType, index != nullptr) << " but should have "
           << SlotText(wanted[slot], actual.dataType, index != nullptr);
}

GuardedMemory::GuardedMemory(int devID, std::size_t bytes, std::size_t offset)
    : start_(kGuardBytes + static_cast<std::int64_t>(offset)),
      end_(start_ + static_cast<std::int64_t>(bytes)),
      storage_(MakeTensor({end_ + kGuardBytes}, X_INT8, devID)) {
    XMemSet(devID, storage_.data, kPoison, storage_.unitNum);
}

bool GuardedMemory::GuardsAreIntact() const {
    std::vector<unsigned char> guards(start_ + kGuardBytes);
    storage_.GetData(guards.data(), start_);
    storage_.GetData(guards.data() + start_, kGuardBytes, end_);
    return std::all_of(guards.begin(), guards.end(), [](unsigned char byte) { return byte == kPoison; });
}

}  // namespace kbest::test
