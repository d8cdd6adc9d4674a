// The families of TopK algorithms.
#pragma once

#include <kbest/export.h>

namespace KBEST_EXPORT kbest {

// All give the same result. A forced family that cannot take a problem is an error.
enum class TopKAlgorithm {
    Auto,   // the planner chooses
    Heap,   // keeps the best k so far: small k
    Radix,  // narrows the candidates digit by digit: middling and large k
    Sort,   // segmented sort: takes every problem
};

// "auto", "heap", "radix" or "sort".
const char* TopKAlgorithmName(TopKAlgorithm algorithm);

}  // namespace kbest
