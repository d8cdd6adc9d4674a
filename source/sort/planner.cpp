#include "sort/planner.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "front/staging.h"
#include "select/cuda/sizes.h"

namespace kbest::sort {
namespace {

using select::CeilDiv;
using select::kSortGrain;
using std::int64_t;

// Short rows share a block of about so many threads.
constexpr int64_t kBlockThreads = 256;
// Along a strided axis a block takes so many rows if they fit: a sector of floats.
constexpr int64_t kAcrossRows = 8;

// Up to so many items in all, the merge sort's passes take less than the radix sort's launches.
constexpr int64_t kMaxMergeItems = 1 << 20;

// Bounds the scratch at 17 bytes for each of these, or for each item of one row.
constexpr int64_t kMaxBatchItems = 1 << 24;
// A row number costs a pass for each 8 bits. Save that pass where a batch fills the card without it.
constexpr int64_t kMinBatchItems = 1 << 22;
constexpr int64_t kRowsOfOnePass = 256;

// Whether rows lie closer together than a row's own items.
bool IsAcross(const Table& input) {
    return input.inner > 1 && std::abs(input.strides.inner) < std::abs(input.strides.along);
}

// Items that each of a block's two buffers can hold.
int64_t BufferItems(TENSOR_DATA_TYPE type, const DeviceLimits& limits) {
    const std::size_t bytes = limits.sharedBytesPerBlock / 2 / kSharedAlignment * kSharedAlignment;
    return static_cast<int64_t>(bytes) / select::ItemBytes(UnitSize(type));
}

BlockPlan PlanBlock(const Table& input, const DeviceLimits& limits) {
    const int64_t grains = CeilDiv<int64_t>(input.length, kSortGrain);
    const int64_t pitch = input.length | 1;  // odd, so that neighbouring rows start in different banks
    const int64_t wanted = std::max(kBlockThreads / grains, IsAcross(input) ? kAcrossRows : 1);
    const int64_t rows = std::min({wanted, BufferItems(input.type, limits) / pitch,
                                   CeilDiv<int64_t>(input.RowCount(), limits.multiprocessors)});
    const int64_t grainsPerLane = CeilDiv(grains, BlockPlan::kMaxThreads / rows);

    BlockPlan plan;
    plan.rows = static_cast<unsigned>(rows);
    plan.lanes = static_cast<unsigned>(CeilDiv(grains, grainsPerLane));
    plan.pitch = static_cast<unsigned>(pitch);
    plan.isAcross = IsAcross(input);
    SharedLayout layout;
    for (auto& buffer : plan.buffers)
        buffer = layout.AddBytes(rows * pitch * select::ItemBytes(UnitSize(input.type)));
    plan.sharedBytes = layout.Bytes();
    return plan;
}

int64_t MostBatchRows(int64_t length) {
    if (length > kMinBatchItems) return 1;
    const int64_t fitting = kMaxBatchItems / length;
    return kRowsOfOnePass * length >= kMinBatchItems ? std::min(fitting, kRowsOfOnePass) : fitting;
}

RadixPlan PlanRadix(const Table& input) {
    const int64_t batches = CeilDiv(input.RowCount(), MostBatchRows(input.length));
    const int64_t batchRows = CeilDiv(input.RowCount(), batches);
    const auto items = static_cast<std::size_t>(batchRows * input.length);
    // CUB tells its needs only with a GPU. They are 1 KiB for each tile of several thousand items, and a few
    // histograms; it returns an error if it ever wants more than this.
    const std::size_t cubBytes = front::AlignedBytes(items + (256 << 10));
    return {.batchRows = batchRows,
            .indexBits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(input.length - 1))),
            .isAcross = IsAcross(input),
            .arrayBytes = front::AlignedBytes(items * sizeof(std::uint32_t)),
            .cubBytes = cubBytes};
}

SortAlgorithm Choose(const Table& input, const DeviceLimits& limits) {
    if (input.length <= MaxBlockLength(input.type, limits)) return SortAlgorithm::Block;
    return input.RowCount() * input.length <= kMaxMergeItems ? SortAlgorithm::Merge : SortAlgorithm::Radix;
}

}  // namespace

int64_t MaxBlockLength(TENSOR_DATA_TYPE type, const DeviceLimits& limits) {
    return (BufferItems(type, limits) - 1) | 1;  // the greatest odd pitch
}

Plan PlanSort(const Table& input, SortAlgorithm algorithm, const DeviceLimits& limits) {
    if (algorithm == SortAlgorithm::Auto) algorithm = Choose(input, limits);
    if (algorithm == SortAlgorithm::Block) return PlanBlock(input, limits);
    if (algorithm == SortAlgorithm::Merge) return MergePlan{};
    return PlanRadix(input);
}

}  // namespace kbest::sort
