// What cuBLAS leaves undone of a Dense, as a kernel of its own.
#pragma once

#include "matmul/dense/stage.h"

namespace kbest::dense {

// As in Problem. The sums may be the output itself, and with nothing else they are only converted.
struct Epilogue {
    core::Table sums;
    core::Table output;
    core::Row bias = {};
    Activation activation = Activation::None;
    core::Table gateSums = {};
    core::Row gateBias = {};
    core::Table residual = {};
};

void RunEpilogue(const core::Stages& stages, const Epilogue& epilogue);

}  // namespace kbest::dense
