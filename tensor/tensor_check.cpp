#include <kbest/error.h>
#include <kbest/tensor_check.h>

#include <algorithm>
#include <cmath>

#include "chunks.h"
#include "element.h"
#include "tensor_access.h"

namespace kbest {
namespace {

constexpr const char* kOp = "_CheckData";

// Whether match(element, expected element) holds throughout.
template <class Match>
bool AllMatch(const XTensor& tensor, const void* expected, std::int64_t num, std::int64_t beg,
              const Match& match) {
    tensor.CheckReadable(kOp);
    if (beg < 0 || num < 0 || num != tensor.unitNum - beg) {
        throw InvalidArgument(MakeMessage(kOp, ": ", num, " elements from offset ", beg,
                                          " do not end with the ", tensor.unitNum, " of shape ",
                                          tensor.ShapeString()));
    }
    const auto* next = static_cast<const std::byte*>(expected);
    if (num > 0) NotNull(kOp, "the expected data", next);
    bool matches = true;
    ReadChunks(tensor, beg, [&](std::span<const std::byte> bytes, std::int64_t) {
        for (std::size_t i = 0; matches && i < bytes.size(); i += tensor.unitSize)
            matches = match(&bytes[i], next + i);
        next += bytes.size();
    });
    return matches;
}

bool IsNear(double actual, double expected, double tolerance) {
    if (actual == expected || (std::isnan(actual) && std::isnan(expected))) return true;
    const double error = std::abs(actual - expected);
    return error < tolerance || error < 1e-4 * std::max(std::abs(actual), std::abs(expected));
}

}  // namespace

bool _CheckData(const XTensor* tensor, const void* expected, std::int64_t num, std::int64_t beg) {
    return AllMatch(
        NotNull(kOp, "the tensor", tensor), expected, num, beg,
        [&](const std::byte* a, const std::byte* b) { return std::equal(a, a + tensor->unitSize, b); });
}

bool CheckDataNear(const XTensor* tensor, const void* expected, std::int64_t num, double tolerance,
                   std::int64_t beg) {
    CheckFloating(kOp, NotNull(kOp, "the tensor", tensor));
    return AllMatch(*tensor, expected, num, beg, [&](const std::byte* a, const std::byte* b) {
        return IsNear(Decode(tensor->dataType, a), Decode(tensor->dataType, b), tolerance);
    });
}

void SetAscendingOrder(XTensor& tensor, int dim) {
    constexpr const char* kName = "SetAscendingOrder";
    CheckInteger(kName, tensor);
    tensor.CheckWritable(kName);
    std::int64_t count = tensor.unitNum;
    std::int64_t inner = 1;
    if (dim >= 0) {
        count = tensor.dimSize[NormalizeDim(kName, dim, tensor.GetShape())];
        for (int later = dim + 1; later < tensor.order; ++later) inner *= tensor.dimSize[later];
    }
    if (tensor.unitNum == 0) return;
    Encode(kName, tensor.dataType, count - 1);  // throws before anything is written
    Generate(tensor,
             [&](std::int64_t offset) { return Encode(kName, tensor.dataType, offset / inner % count); });
}

}  // namespace kbest
