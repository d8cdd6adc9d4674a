#include "copy/strided_copy.h"

#include <kbest/xtensor.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <cstring>

namespace kbest {
namespace {

static_assert(StridedCopy::kMaxAxes == kMaxOrder);

using Axis = StridedCopy::Axis;

// Works in tiles, so that a transposed source is read from the cache.
template <std::int64_t kBytes>
void CopyPlane(const std::byte* source, std::byte* target, Axis columns, Axis rows) {
    const bool isDense = columns.sourceStride == 1 && columns.targetStride == 1;
    const bool isTransposed = rows.size > 1 && std::abs(rows.sourceStride) < std::abs(columns.sourceStride);
    const std::int64_t width = isTransposed && !isDense ? 32 : columns.size;
    for (std::int64_t first = 0; first < columns.size; first += width) {
        const std::int64_t end = std::min(first + width, columns.size);
        for (std::int64_t row = 0; row < rows.size; ++row) {
            const std::byte* from = source + row * rows.sourceStride * kBytes;
            std::byte* to = target + row * rows.targetStride * kBytes;
            if (isDense) {
                std::memmove(to, from, columns.size * kBytes);
                continue;
            }
            for (std::int64_t i = first; i < end; ++i) {
                std::memmove(to + i * columns.targetStride * kBytes, from + i * columns.sourceStride * kBytes,
                             kBytes);
            }
        }
    }
}

template <std::int64_t kBytes>
void CopyPlanes(const StridedCopy& copy) {
    const std::int64_t planes = copy.count / (copy.axes[0].size * copy.axes[1].size);
    for (std::int64_t plane = 0; plane < planes; ++plane) {
        const Distances at = Locate(copy, 2, plane);
        CopyPlane<kBytes>(static_cast<const std::byte*>(copy.source) + at.source * kBytes,
                          static_cast<std::byte*>(copy.target) + at.target * kBytes, copy.axes[0],
                          copy.axes[1]);
    }
}

}  // namespace

StridedCopy PlanCopy(const XTensor& source, XTensor& target) {
    Axis sorted[kMaxOrder];
    int count = 0;
    for (int dim = source.order - 1; dim >= 0; --dim) {
        if (source.dimSize[dim] == 1) continue;
        const Axis axis = {source.dimSize[dim], source.strides[dim], target.strides[dim]};
        int i = count++;
        for (; i > 0 && std::abs(sorted[i - 1].targetStride) > std::abs(axis.targetStride); --i)
            sorted[i] = sorted[i - 1];
        sorted[i] = axis;
    }

    StridedCopy copy;
    copy.source = source.data;
    copy.target = target.data;
    copy.unitSize = source.unitSize;
    copy.count = source.unitNum;
    copy.order = 1;
    copy.axes[0] = sorted[0];
    for (int i = 1; i < count; ++i) {
        Axis& inner = copy.axes[copy.order - 1];
        if (sorted[i].sourceStride == inner.sourceStride * inner.size &&
            sorted[i].targetStride == inner.targetStride * inner.size) {
            inner.size *= sorted[i].size;
        } else {
            copy.axes[copy.order++] = sorted[i];
        }
    }
    return copy;
}

void CopyOnHost(StridedCopy copy) {
    // Each plane pairs the target's fastest axis with the source's.
    if (copy.order > 2 && copy.axes[0].sourceStride != 1) {
        Axis* fastest = std::min_element(
            copy.axes + 1, copy.axes + copy.order,
            [](const Axis& a, const Axis& b) { return std::abs(a.sourceStride) < std::abs(b.sourceStride); });
        std::rotate(copy.axes + 1, fastest, fastest + 1);
    }
    DispatchUnitSize(copy.unitSize, [&](auto word) { CopyPlanes<sizeof word>(copy); });
}

}  // namespace kbest
