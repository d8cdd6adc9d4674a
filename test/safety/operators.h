// A call of each operator. The thread, graph, allocation, size and sanitizer checks all run this table, so a
// new operator needs only a line in it.
#pragma once

#include <vector>

#include "safety/inputs.h"

namespace kbest::test::safety {

// Contiguous tensors. Each holds the results of one batch entry after another, and has the same bits for the
// same entry on every run.
using Outputs = std::vector<XTensor>;

struct Operator {
    enum Flags : unsigned {
        kFloatsOnly = 1,
        kLogitsOnly = 2,  // float32, float16 and bfloat16
        kVariant = 4,     // a forced algorithm or a rare option of an operator that is listed already
        kCallsBlas = 8,
        kWaits = 16,        // so it cannot be captured
        kSums = 32,         // floats, int8, int32 and int64
        kMayCallBlas = 64,  // but not for every shape
    };

    const char* name;
    unsigned flags;
    Outputs (*run)(const Inputs& in, const Context& context);

    [[nodiscard]] bool Is(Flags flag) const { return (flags & flag) != 0; }
};

// Those that take an input of this type.
std::vector<Operator> OperatorsFor(TENSOR_DATA_TYPE type);

// Runs one and waits for it.
inline Contents ResultOf(const Operator& op, const Inputs& in, const Context& context = {}) {
    const Outputs outputs = op.run(in, context);
    context.Synchronize();
    return ContentsOf(outputs);
}

}  // namespace kbest::test::safety
