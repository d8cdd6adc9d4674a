// Problems for the planners' tests.
#pragma once

#include <cstdint>

#include "topk/problem.h"

namespace kbest::test {

// The best k along the middle axis of a contiguous [outer, n, inner] input, with no data or outputs.
inline topk::Problem DenseProblem(std::int64_t outer, std::int64_t n, std::int64_t inner, std::int64_t k,
                                  TENSOR_DATA_TYPE type = X_FLOAT) {
    topk::Problem problem;
    problem.dataType = type;
    problem.outer = outer;
    problem.n = n;
    problem.inner = inner;
    problem.k = k;
    problem.inputStrides = {n * inner, inner, 1};
    return problem;
}

}  // namespace kbest::test
