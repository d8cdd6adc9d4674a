// A norm as a stage.
#pragma once

#include <kbest/norm_kind.h>

#include "core/stages.h"

namespace kbest::norm {

// normalised x (gain + gainOffset) + shift. Both vectors are dense, and of any float type.
struct Norm {
    NormKind kind = NormKind::Layer;
    float epsilon = 0;
    float gainOffset = 0;
    core::Row gain = {};  // its data is null for a gain of 1
    core::Row shift = {};
};

// The tables have the same rows, whose items are dense. Each is of any float type, and sums are float32.
struct Problem {
    Norm norm;
    core::Table input;
    core::Table output;       // may be the input
    core::Table copy = {};    // may be absent; a second output, in float32
    bool isConstant = false;  // as for dense::Weight, of the norm's vectors
};

void Normalise(core::Stages& stages, const Problem& problem);

// Its backends.
void RunCpu(core::Stages& stages, const Problem& problem);
void RunCuda(const Problem& problem, CUstream_st* stream);

// One row on the calling thread, for a stage that normalises as it reads. `output` may be `input`.
void NormaliseRow(const Norm& norm, const float* input, std::int64_t width, float* output);

}  // namespace kbest::norm
