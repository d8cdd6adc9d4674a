// The vector loops of sums. Those along lines and those across them can add in the same order, so that a row
// gets the same bits whichever way it lies.
#pragma once

#include <kbest/dtype.h>

#include "fold/cpu/lines.h"

namespace kbest::fold::cpu {

// Four vectors of 64 bytes.
inline constexpr int kMaxPartialBytes = 256;

template <class Wide>
struct SumKernels {
    using Kernel = void (*)(const Lines& lines, Wide* sums);

    // A sum for each line. Item i is added to partial sum i % partials, which starts from 0. Then the upper
    // half of those is added to the lower, until one is left.
    int partials;
    Kernel along;
    // A sum for each line of at most kShortItems, of its items in turn.
    Kernel alongInTurn;

    // A sum for each place in a line, of the lines in turn.
    Kernel acrossInTurn;
    // The same in the order of `along`, for at most 2 x partials lines. Those of under 16 items must
    // follow one another.
    Kernel across;
};

// For the best instruction set that this processor has.
PerWideType<SumKernels> SumChoosers();

template <class Wide>
const SumKernels<Wide>& ChooseSumKernels(TENSOR_DATA_TYPE type) {
    return *std::get<Chooser<SumKernels<Wide>>>(SumChoosers())(type);
}

}  // namespace kbest::fold::cpu
