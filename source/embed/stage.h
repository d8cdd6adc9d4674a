// Embed as a stage.
#pragma once

#include "core/stages.h"
#include "matmul/dense/weight.h"

namespace kbest::embed {

// In Problem::positions, for a token that gets no position's vector.
inline constexpr int kNoPosition = -1;

// output[row] = table[tokens[row]] x scale + positionTable[positions[row]]. A token or a position outside its
// table gives a row of NaN, and is not reported.
struct Problem {
    dense::Weight table;  // packed or not, so that a model keeps tied weights once
    core::Row tokens;     // int32 or int64
    float scale = 1;
    core::Table positionTable = {};  // may be absent; `outer` rows of any float type and strides
    core::Row positions = {};        // int32 or int64
    core::Table output = {};         // `outer` rows of dense items, of any float type
    core::Table copy = {};           // may be absent; on a GPU only, a second such output
};

// On a GPU it is one kernel, which lets the next one start only when all earlier work is done.
void LookUp(core::Stages& stages, const Problem& problem);

}  // namespace kbest::embed
