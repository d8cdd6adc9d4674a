// Chooses how a GPU sorts. Everything here is pure, and needs no GPU.
#pragma once

#include <kbest/block/shared_layout.h>
#include <kbest/device_limits.h>
#include <kbest/sort.h>

#include <cstddef>
#include <cstdint>
#include <variant>

#include "core/table.h"

namespace kbest::sort {

using core::Row;
using core::Table;

// No table is empty, and the rows are shorter than 2^31.
struct Problem {
    Table input;
    Table values;
    Table index;  // may be absent
    bool descending = true;
};

// A block sorts `rows` whole rows in shared memory.
struct BlockPlan {
    static constexpr int kMaxThreads = 1024;

    unsigned rows = 0;
    unsigned threadsPerRow = 0;
    unsigned pitch = 0;     // items from row to row in a buffer
    bool isAcross = false;  // neighbouring threads take neighbouring rows
    SharedArray<std::byte> buffers[2];
    std::size_t sharedBytes = 0;
};

// TopK's segmented sort with k = n, which has a planner of its own.
struct MergePlan {};

// A batch of rows is one array of 32-bit keys and tags. A tag is the row in the batch, then the index.
struct RadixPlan {
    std::int64_t batchRows = 0;
    int indexBits = 0;
    bool isAcross = false;
    std::size_t arrayBytes = 0;  // scratch holds two arrays of keys, two of tags, and then CUB's own
    std::size_t cubBytes = 0;

    [[nodiscard]] std::size_t ScratchBytes() const { return 4 * arrayBytes + cubBytes; }
};

using Plan = std::variant<BlockPlan, MergePlan, RadixPlan>;

// The longest row that SortAlgorithm::Block takes.
std::int64_t MaxBlockLength(TENSOR_DATA_TYPE type, const DeviceLimits& limits);

// Depends on the input's type, sizes and strides only. If Block is forced, the rows must fit.
Plan PlanSort(const Table& input, SortAlgorithm algorithm, const DeviceLimits& limits);

}  // namespace kbest::sort
