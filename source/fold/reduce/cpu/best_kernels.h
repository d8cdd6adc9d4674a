// The vector loops of maxima and minima, in TopK's order: NaN is the greatest value.
#pragma once

#include <kbest/dtype.h>

#include <cstdint>
#include <limits>
#include <type_traits>

#include "fold/cpu/lines.h"

namespace kbest::fold::cpu {

// Zeros and NaNs have several forms, a subnormal may have been flushed, and an infinity may stand for NaN.
// Such a best value is read again, from its place.
template <class Wide>
bool IsAmbiguous(Wide value) {
    if constexpr (std::is_integral_v<Wide>) {
        return false;
    } else {
        // On the bits, which the compiler compares in vectors. A double's upper half is enough.
        using Bits = std::conditional_t<sizeof(Wide) == 4, std::uint32_t, std::uint64_t>;
        const auto top = [](Wide x) {
            return static_cast<std::int32_t>(math::BitCast<Bits>(x) >> (8 * sizeof(Wide) - 32));
        };
        const std::int32_t magnitude = top(value) & INT32_MAX;
        return (magnitude < top(std::numeric_limits<Wide>::min())) |
               (magnitude >= top(std::numeric_limits<Wide>::infinity()));
    }
}

template <class Wide>
struct BestKernels {
    // The best of each line. Of zeros or NaNs, it may give any form.
    void (*along)(const Lines& lines, bool largest, Wide* best);
    // The best at each place in a line, which may overwrite the first. The least of NaNs alone comes out as
    // +inf.
    void (*across)(const Lines& lines, bool largest, Wide* best);
    // The first place in each line of a value that it holds. NaN matches NaN.
    void (*find)(const Lines& lines, const Wide* values, int* places);
    bool (*hasAmbiguous)(const Wide* values, int count);
};

// For the best instruction set that this processor has.
PerWideType<BestKernels> BestChoosers();

template <class Wide>
const BestKernels<Wide>& ChooseBestKernels(TENSOR_DATA_TYPE type) {
    return *std::get<Chooser<BestKernels<Wide>>>(BestChoosers())(type);
}

}  // namespace kbest::fold::cpu
