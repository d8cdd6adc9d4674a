// How the host divides a Dense among threads and caches.
//
// Each thread takes a share: a range of rows and a range of columns. It prepares a block of its rows, and
// then goes through its columns a span at a time, first the sums and then their epilogue. Threads with the
// same few rows each prepare them. With more, they prepare them together first.
#pragma once

#include <cstddef>
#include <cstdint>

#include "matmul/dense/cpu/kernels.h"
#include "matmul/dense/stage.h"

namespace kbest::dense::cpu {

// It sets the order of a row's sums, so the weights' layout alone decides it unless the problem says
// otherwise.
enum class Method : std::uint8_t {
    kPacked,
    kRuns,    // for weights that lie output after output, and for a shortlist
    kPanels,  // for any other strides: the weights are read as panels, or copied into some
};

inline constexpr std::int64_t kRunSpanColumns = 48;
inline constexpr std::int64_t kRunBlockBytes = 3072;
// With so few rows, a product is bound by reading the weights, and does not copy them first.
inline constexpr std::int64_t kFewRows = 16;

struct Plan {
    // For `count` problems like this one.
    Plan(const Problem& problem, std::int64_t count, int mostThreads);

    // Of each problem.
    [[nodiscard]] std::int64_t Shares() const { return rowShares * columnShares; }

    Method method;
    int threads = 1;
    std::int64_t rowShares = 1;
    std::int64_t columnShares = 1;
    bool preparesTogether = false;
    std::int64_t blockRows = 0;
    std::int64_t spanColumns = 0;
    std::int64_t spans = 0;         // of all parts
    std::int64_t paddedInputs = 0;  // to whole lines of floats
    std::int64_t inputPitch = 0;    // of a prepared row, in bytes
};

inline std::int64_t SumBytes(const Weight& weight) {
    return weight.matrix.type == X_DOUBLE ? sizeof(double) : sizeof(float);
}

// The output's columns that a part gives.
inline std::int64_t ColumnsOf(const Problem& problem, const Linear& part) {
    if (!part.weight.IsPresent()) return 0;
    return problem.shortlist.IsPresent() ? problem.shortlist.length : part.weight.Outputs();
}

// The weight's row for a column, or -1 for a bad entry of the shortlist.
inline std::int64_t OutputAt(const core::Table& shortlist, const Weight& weight, std::int64_t column) {
    const std::int64_t output = shortlist.IsPresent() ? shortlist(0).Index(column) : column;
    return output >= 0 && output < weight.Outputs() ? output : -1;
}

}  // namespace kbest::dense::cpu
