// Collapses the axes other than `dim` into the two that a Problem has.
#pragma once

#include <array>
#include <cstdint>

#include "topk/call.h"
#include "topk/problem.h"

namespace kbest::topk {

struct RowAxis {
    int axis;  // of the input
    std::int64_t size;
    std::array<std::int64_t, kRoleCount> strides;  // 0 for a tensor that the call lacks
};

// The axes that number a call's rows: all but `dim` and those of size 1, from the widest stride to the
// narrowest.
class RowAxes {
public:
    // `tensors` are the call's own, or some of them.
    RowAxes(const Call& call, const std::array<const XTensor*, kRoleCount>& tensors);

    // Joins neighbours that every tensor walks as one axis. Returns whether a Problem can hold what is left.
    bool Collapse();

    [[nodiscard]] int Count() const { return count_; }
    const RowAxis& operator[](int i) const { return axes_[i]; }

private:
    std::array<RowAxis, kMaxOrder>
        axes_;  // NOLINT(cppcoreguidelines-pro-type-member-init): filled up to count_
    int count_ = 0;
};

// Fills in the sizes, types, pointers and strides of a call that is not empty. Returns false, and changes
// nothing, if its axes do not collapse.
bool DescribeTensors(const Call& call, Problem& problem);

}  // namespace kbest::topk
