// The tensors and numbers of one TopK call.
#pragma once

#include <kbest/xtensor.h>

#include <array>
#include <cstdint>

namespace kbest::topk {

inline constexpr const char* kOperator = "TopK";

// Positions in Call::tensors.
enum Role : std::uint8_t { kInput, kValues, kIndex, kLengths, kRoleCount };

struct Call {
    std::array<const XTensor*, kRoleCount> tensors = {};  // index and lengths may be null
    int dim = 0;                                          // in [0, order)
    std::int64_t k = 0;

    [[nodiscard]] const XTensor& Input() const { return *tensors[kInput]; }
    [[nodiscard]] bool IsEmpty() const { return k == 0 || Input().unitNum == 0; }

    // A tensor's own number for an axis of the input other than `dim`, which the lengths may lack.
    [[nodiscard]] int OwnAxis(const XTensor& tensor, int axis) const {
        return tensor.order < Input().order && axis > dim ? axis - 1 : axis;
    }
};

}  // namespace kbest::topk
