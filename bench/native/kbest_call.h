// A benchmark call in the terms of kbest's public API.
#pragma once

#include <kbest/topk.h>

#include <optional>

#include "contender.h"

namespace kbest::bench {

struct KbestCall {
    static constexpr int kDevID = 0;
    static constexpr int kDim = 1;

    explicit KbestCall(const Call& call)
        : input(WrapTensor(call.input, {call.outer, call.n, call.inner}, call.dataType, kDevID)),
          index(WrapTensor(call.index, {call.outer, call.k, call.inner}, X_INT, kDevID)),
          k(call.k) {
        if (call.values != nullptr)
            values = WrapTensor(call.values, {call.outer, call.k, call.inner}, call.dataType, kDevID);
        options.isSorted = call.sorted;
        options.algorithm = static_cast<TopKAlgorithm>(call.algorithm);
        options.context.stream = Stream::Borrow(kDevID, call.stream);
        options.context.scratch = call.scratch;
        options.context.scratchBytes = call.scratchBytes;
    }

    void operator()() {
        if (!values) return TopKIndices(input, index, kDim, k, options);
        TopK(input, *values, index, kDim, k, options);
    }

    XTensor input;
    std::optional<XTensor> values;
    XTensor index;
    std::int64_t k;
    TopKOptions options;
};

}  // namespace kbest::bench
