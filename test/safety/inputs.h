// One set of tensors from which every operator can take its arguments.
#pragma once

#include <kbest/xtensor.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "support/numbers.h"

namespace kbest::test::safety {

struct InputShape {
    TENSOR_DATA_TYPE type = X_FLOAT;
    std::int64_t batch = 2;
    std::int64_t beams = 2;
    std::int64_t n = 9;      // at least 9
    std::int64_t k = 1;      // at most n
    bool isStrided = false;  // the rows, not their items, are neighbours in memory

    [[nodiscard]] std::int64_t Elements() const { return batch * beams * n; }
    [[nodiscard]] std::string ToString() const;
    bool operator==(const InputShape&) const = default;
};

// Batch entry i has the data of entry i % kBatchPeriod. It is prime, so that no offset which wrapped at a
// power of two finds the same data.
inline constexpr std::int64_t kBatchPeriod = 7;

inline constexpr std::int64_t kPicks = 2;

// Rows take turns at random, few-valued, sorted and narrow data. No operator finds any of it bad.
struct Inputs {
    Inputs(const InputShape& inputShape, int devID, XMem* pool = nullptr);

    // Those whose first axis is the batch.
    auto Batched() { return std::array{&x, &beamScores, &lengths, &seeds, &words, &parents}; }

    InputShape shape;
    XTensor x;           // [batch, beams, n]
    XTensor beamScores;  // [batch, beams] f32
    XTensor lengths;     // [batch, beams] int32, in [0, n]
    XTensor seeds;       // [batch, beams] int64
    XTensor words;       // [batch, beams, k] int32, in [0, n)
    XTensor parents;     // [batch, beams] int32, in [0, beams)
    XTensor bias;        // [n], of x's type
    // [n, kPicks], of x's type. A column has a single 1, so a product's bits do not depend on the order of
    // sums.
    XTensor picks;
};

// Each tensor's elements. Work on a stream other than the tensor's must have finished.
using Contents = std::vector<std::vector<std::byte>>;
Contents ContentsOf(const std::vector<XTensor>& tensors);
Contents ContentsOf(const Inputs& in);

}  // namespace kbest::test::safety
