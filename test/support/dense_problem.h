// Problems for the tests of TopK's planners and backends.
#pragma once

#include <cstdint>

#include "topk/problem.h"

namespace kbest::test {

// The best k along the middle axis of a contiguous [outer, n, inner] input, with no data yet.
inline topk::Problem DenseProblem(std::int64_t outer, std::int64_t n, std::int64_t inner, std::int64_t k,
                                  TENSOR_DATA_TYPE type = X_FLOAT) {
    const auto table = [&](TENSOR_DATA_TYPE itemType, std::int64_t length) {
        return core::Table{nullptr, itemType, outer, inner, length, {length * inner, inner, 1}};
    };
    return {table(type, n), table(type, k), table(X_INT, k), table(X_INT64, 1)};
}

}  // namespace kbest::test
