// The part of a projection that is too small to be worth a BLAS call, as plain dot products.
#pragma once

#include "core/stages.h"

namespace kbest::project {

using core::Table;

// logits[row][i] = hidden[row] . weight[word i] + bias[word i], for i in [first, logits.length).
struct Dots {
    Table hidden;
    Table weight;  // a row for each word
    Table bias;    // likewise, or absent
    Table logits;
    Table shortlist = {};  // one row; absent if word i is i. An entry outside the vocabulary gives NaN
    std::int64_t first = 0;
};

// For 32- and 16-bit floats.
void RunCpu(core::Stages& stages, const Dots& dots);
// For 32- and 16-bit floats, with no shortlist and at most 8 logits a row.
void RunCuda(const Dots& dots, CUstream_st* stream);

}  // namespace kbest::project
