#include "sort/planner.h"

#include <kbest/scratch_layout.h>

#include <algorithm>
#include <bit>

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

// Bounds the scratch at 17 bytes for each of these, or for each item of one row.
constexpr int64_t kMaxBatchItems = 1 << 24;
// A row number costs a pass for each 8 bits. Save that pass where a batch fills the card without it.
constexpr int64_t kMinBatchItems = 1 << 22;
constexpr int64_t kRowsOfOnePass = 256;

// Items that each of a block's two buffers can hold.
int64_t BufferItems(TENSOR_DATA_TYPE type, const DeviceLimits& limits) {
    const std::size_t bytes = limits.sharedBytesPerBlock / 2 / kSharedAlignment * kSharedAlignment;
    return static_cast<int64_t>(bytes) / select::ItemBytes(UnitSize(type));
}

BlockPlan PlanBlock(const Table& input, const DeviceLimits& limits) {
    const int64_t grains = CeilDiv<int64_t>(input.length, kSortGrain);
    const int64_t pitch = input.length | 1;  // odd, so that neighbouring rows start in different banks
    const int64_t wanted = std::max(kBlockThreads / grains, input.IsColumnar() ? kAcrossRows : 1);
    const int64_t rows = std::min({wanted, BufferItems(input.type, limits) / pitch,
                                   CeilDiv<int64_t>(input.RowCount(), limits.multiprocessors)});
    const int64_t grainsPerThread = CeilDiv(grains, BlockPlan::kMaxThreads / rows);

    BlockPlan plan;
    plan.rows = static_cast<unsigned>(rows);
    plan.threadsPerRow = static_cast<unsigned>(CeilDiv(grains, grainsPerThread));
    plan.pitch = static_cast<unsigned>(pitch);
    plan.isAcross = input.IsColumnar();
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
    const std::size_t cubBytes = detail::ScratchLayout::Aligned(items + (256 << 10));
    return {.batchRows = batchRows,
            .indexBits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(input.length - 1))),
            .isAcross = input.IsColumnar(),
            .arrayBytes = detail::ScratchLayout::Aligned(items * sizeof(std::uint32_t)),
            .cubBytes = cubBytes};
}

// The figures below are microseconds on an H100, for float32 unless they say otherwise.

// A few rows near a block's limit leave the card idle: 1 x 8,192 takes 33 against 26 by merging, and
// 32 x 14,000 takes 59 against 48, but 1 x 4,096 takes 19 against 23.
bool SuitsBlock(const Table& input, const DeviceLimits& limits) {
    if (input.length > MaxBlockLength(input.type, limits)) return false;
    return input.length <= 6144 || input.RowCount() > limits.multiprocessors / 4;
}

// Merging takes a pass for each doubling of the row. The radix sort takes one for each byte, but more
// launches.
bool SuitsMerge(const Table& input) {
    const int64_t items = input.RowCount() * input.length;
    const int unitSize = UnitSize(input.type);
    // float16: 64 x 32,128 takes 117 against 119, and 1 x 2^18 takes 52 against 40.
    if (unitSize <= 2) return input.length <= 1 << 15 && items <= 1 << 21;
    // 1 x 2^19 takes 72 against 73, and 8 x 2^17 takes 99 against 112.
    if (input.length <= 1 << 19 && items <= 1 << 20) return true;
    // 256 x 32,128 takes 449 against 515, but 859 against 565 along a strided axis, and about the same either
    // way for float64. 64 x 2^17 takes 595 against 507.
    return !input.IsColumnar() && input.length <= (unitSize == 4 ? 1 << 16 : 1 << 15);
}

SortAlgorithm Choose(const Table& input, const DeviceLimits& limits) {
    if (SuitsBlock(input, limits)) return SortAlgorithm::Block;
    return SuitsMerge(input) ? SortAlgorithm::Merge : SortAlgorithm::Radix;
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
