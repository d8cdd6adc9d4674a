#include "table.h"

#include <kbest/tensor_print.h>

#include <algorithm>
#include <cstdint>
#include <iomanip>
#include <ostream>
#include <string>
#include <string_view>

namespace kbest::command {
namespace {

// NumPy's subscript for a row, such as "[2,:,0]". It has no spaces, so that awk sees one field.
std::string RowLabel(const Shape& shape, int dim, std::int64_t row) {
    std::string label = "]";
    for (int axis = shape.Order() - 1; axis >= 0; --axis) {
        label.insert(0, axis == dim ? ":" : std::to_string(row % shape[axis]));
        label.insert(0, 1, axis == 0 ? '[' : ',');
        if (axis != dim) row /= shape[axis];
    }
    return label;
}

int Width(std::string_view title, std::string_view widest) {
    return static_cast<int>(std::max(title.size(), widest.size()));
}

}  // namespace

void PrintTable(std::ostream& out, const XTensor& values, const XTensor& index, int dim) {
    if (values.unitNum == 0) {
        out << "(no items)\n";
        return;
    }
    const Shape shape = values.GetShape();
    const std::int64_t k = shape[dim];
    const std::int64_t rows = values.unitNum / k;
    std::int64_t inner = 1;
    for (int axis = dim + 1; axis < shape.Order(); ++axis) inner *= shape[axis];
    const std::vector<int> positions = index.ToVector<int>();

    const int rowWidth = Width("row", RowLabel(shape, dim, rows - 1));
    const int rankWidth = Width("rank", std::to_string(k));
    const int indexWidth =
        Width("index", std::to_string(*std::max_element(positions.begin(), positions.end())));
    const auto line = [&](const auto& row, const auto& rank, const auto& position, const auto& value) {
        out << std::left << std::setw(rowWidth) << row << std::right << "  " << std::setw(rankWidth) << rank
            << "  " << std::setw(indexWidth) << position << "  " << value << '\n';
    };

    line("row", "rank", "index", "value");
    for (std::int64_t row = 0; row < rows && out; ++row) {
        const std::string label = RowLabel(shape, dim, row);
        for (std::int64_t rank = 0; rank < k; ++rank) {
            const std::int64_t offset = (row / inner * k + rank) * inner + row % inner;
            line(label, rank + 1, positions[offset], ElementToString(values, offset));
        }
    }
}

}  // namespace kbest::command
