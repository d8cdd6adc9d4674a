#include <kbest/error.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_print.h>
#include <kbest/tensor_view.h>

#include <array>
#include <charconv>
#include <cmath>
#include <ostream>

#include "element.h"

namespace kbest {
namespace {

template <class Real, class... Format>
std::string Digits(Real value, Format... format) {
    std::array<char, 32> buffer{};
    return {buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), value, format...).ptr};
}

// std::to_chars knows no 16-bit float, so try more and more digits.
std::string ShortestDigits16(TENSOR_DATA_TYPE type, double value) {
    constexpr int kAlwaysEnough = 5;
    double rounded = value;
    for (int precision = 1; precision <= kAlwaysEnough; ++precision) {
        const std::string text = Digits(value, std::chars_format::general, precision);
        std::from_chars(text.data(), text.data() + text.size(), rounded);
        if (Decode(type, Encode("ToString", type, rounded).data()) == value) break;
    }
    return Digits(rounded);
}

// NOLINTNEXTLINE(misc-no-recursion): once for each axis
void AppendItems(std::string& text, const XTensor& tensor, int depth, std::int64_t edgeItems) {
    if (tensor.order == 0) {
        text += ElementToString(tensor, 0);
        return;
    }
    const std::string separator =
        tensor.order == 1 ? ", " : ',' + std::string(tensor.order - 1, '\n') + std::string(depth + 1, ' ');
    const std::int64_t n = tensor.dimSize[0];
    text += '[';
    for (std::int64_t i = 0; i < n; ++i) {
        if (i > 0) text += separator;
        if (i == edgeItems && n > 2 * edgeItems) {
            text += "...";
            i = n - edgeItems - 1;
        } else {
            AppendItems(text, SelectView(tensor, 0, i), depth + 1, edgeItems);
        }
    }
    text += ']';
}

}  // namespace

std::string ElementToString(InputTensor tensor, std::int64_t offset) {
    if (tensor->dataType == X_UINT64) {
        std::uint64_t item = 0;
        tensor->GetData(&item, 1, offset);
        return std::to_string(item);
    }
    if (IsInteger(tensor->dataType)) return std::to_string(tensor->GetInt64(offset));
    const double value = tensor->GetDouble(offset);
    if (std::isnan(value)) return "nan";
    if (tensor->dataType == X_DOUBLE) return Digits(value);
    if (tensor->dataType == X_FLOAT) return Digits(static_cast<float>(value));
    return ShortestDigits16(tensor->dataType, value);
}

std::string ToString(InputTensor tensor, const PrintOptions& options) {
    if (options.edgeItems < 0) {
        throw InvalidArgument(
            MakeMessage("ToString: edgeItems is ", options.edgeItems, " but must be at least 0"));
    }
    if (tensor->order < 0) return "uninitialised tensor";
    std::string text = MakeMessage(DataTypeName(tensor->dataType), ' ', tensor->ShapeString(), " on ",
                                   tensor->devID < 0 ? "cpu" : MakeMessage("cuda:", tensor->devID), '\n');
    if (tensor->unitNum == 0) return text + "[]";
    if (tensor->data == nullptr) return text + "no storage";
    if (tensor->unitNum > options.maxElements) {
        AppendItems(text, *tensor, 0, options.edgeItems);
    } else {
        AppendItems(text, CopyToDevice(*tensor, -1), 0, kMaxElements);
    }
    return text;
}

std::ostream& operator<<(std::ostream& out, const XTensor& tensor) { return out << ToString(tensor); }

}  // namespace kbest
