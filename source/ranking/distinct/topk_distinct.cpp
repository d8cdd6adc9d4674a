// TopKDistinct: scans with a short list for a small k, and a sort for any other.
#include <kbest/topk_distinct.h>

#include <algorithm>

#include "core/for_each.h"
#include "core/rows.h"
#include "ranking/distinct/problem.h"
#include "ranking/steps.h"
#include "select/row_keys.h"
#include "sort/stage.h"
#include "topk/stage.h"

namespace kbest {
namespace ranking {
namespace {

using core::Stages;
using enum core::Slot;

using std::int64_t;

// Each scan reads the rows again, and inserts about k ln(n / k) items one by one.
constexpr int64_t kMaxScannedK = 128;
constexpr int64_t kMinItemsPerScanned = 4;
// On an H100 two scans of 1 x 128,256 take 101 us against 59 by sorting, and four of 256 x 32,128 take 338
// against 584.
constexpr int64_t kMinItemsPerGpuScan = 1 << 19;

constexpr int64_t kWarpsPerMultiprocessor = 32;
constexpr int64_t kMinWarpItems = 1024;

bool SuitsScans(bool isOnGpu, const Table& input, int64_t k) {
    if (k > kMaxScannedK || k * kMinItemsPerScanned > input.length) return false;
    const int64_t scans = math::CeilDiv<int64_t>(k, kGpuScanWidth);
    return !isOnGpu || scans == 1 || input.RowCount() * input.length >= scans * kMinItemsPerGpuScan;
}

// Enough pieces to keep the device busy, as long as each is much longer than its list.
int64_t Pieces(const DeviceLimits* gpu, int64_t rows, int64_t length) {
    const int64_t workers =
        gpu != nullptr ? gpu->multiprocessors * kWarpsPerMultiprocessor : core::CpuThreads();
    const int64_t most = length / (gpu != nullptr ? kMinWarpItems : core::kMinThreadItems);
    return std::max<int64_t>(1, std::min(math::CeilDiv(workers, rows), most));
}

// Fills `found` with the next values after `ceiling`. The pieces' lists are scanned in turn, until one is
// left.
void ScanLevels(Stages& stages, const Table& input, const Table& ceiling, const Table& found, bool largest) {
    Table candidates;
    for (int64_t length = input.length;; length = candidates.length) {
        const int64_t pieces = Pieces(stages.Gpu(), input.RowCount(), length);
        const Table lists = pieces == 1 ? found : stages.NewTable(input, pieces * found.length, X_INT);
        const DistinctScan scan{input,  candidates, ceiling, lists, pieces, static_cast<int>(found.length),
                                largest};
        stages.Do([&] { RunDistinctScan(scan); }, [&] { LaunchDistinctScan(scan, stages.GpuStream()); });
        if (pieces == 1) return;
        candidates = lists;
    }
}

void FindByScans(Stages& stages, const Table& input, const Table& positions, bool largest) {
    const int64_t width = stages.Gpu() != nullptr ? kGpuScanWidth : kCpuScanWidth;
    for (int64_t first = 0; first < positions.length; first += width) {
        ScanLevels(stages, input, first == 0 ? Table{} : positions.Slice(first - 1, 1),
                   positions.Slice(first, std::min(width, positions.length - first)), largest);
    }
}

// The positions count in the sorted rows. Returns the sort's index.
Table FindBySorting(Stages& stages, const Table& input, const Table& positions, bool largest) {
    const Table sorted = stages.NewTable(input, input.length, input.type);
    const Table order = stages.NewTable(input, input.length, X_INT);
    sort::SortRows(stages, {input, sorted, order, largest});
    const Table marks = stages.NewTable(input, input.length, X_INT);
    core::ForEach(stages, sorted, MarkRunStarts{sorted, marks});
    topk::Select(stages, {.input = marks, .values = positions, .largest = false});
    return order;
}

void Find(Stages& stages, const core::Rows& rows, int64_t k, bool largest) {
    const Table& counts = rows[kExtra];
    if (k == 0) return core::ForEach(stages, counts, WriteZero{counts});
    const Table& input = rows[kInput];
    const Table positions = stages.NewTable(input, k, X_INT);
    Table order;
    if (SuitsScans(stages.Gpu() != nullptr, input, k)) {
        FindByScans(stages, input, positions, largest);
    } else {
        order = FindBySorting(stages, input, positions, largest);
    }
    core::ForEach(stages, positions,
                  WriteItems{input, positions, order, rows[kOutput], rows[kIndex], counts,
                             select::WorstBits(input.type, largest)});
}

void Run(const XTensor* a, core::Target b, core::Target index, core::Target count, int dim, int64_t k,
         const TopKDistinctOptions& options) {
    core::Call call("TopKDistinct", a, dim, options.context);
    call.RequireK(k, 0);
    call.WriteSelection(b, index, core::Sized("k", k), options.indexType);
    if (count.tensor != nullptr)
        call.WriteIndex(kExtra, count, "the count output", core::OnePerRow(), options.indexType);
    core::RunRows(call,
                  [&](Stages& stages, const core::Rows& rows) { Find(stages, rows, k, options.largest); });
}

}  // namespace
}  // namespace ranking

void _TopKDistinct(const XTensor* a, XTensor* b, XTensor* index, XTensor* count, int dim, std::int64_t k,
                   const TopKDistinctOptions& options) {
    ranking::Run(a, b, index, count, dim, k, options);
}

void TopKDistinct(InputTensor a, OutputTensor b, OutputTensor index, OutputTensor count, int dim,
                  std::int64_t k, const TopKDistinctOptions& options) {
    ranking::Run(a.tensor, b.tensor, index.tensor, count.tensor, dim, k, options);
}

TopKDistinctResult TopKDistinct(InputTensor a, int dim, std::int64_t k, const TopKDistinctOptions& options) {
    TopKDistinctResult result;
    ranking::Run(a.tensor, core::New(result.values), core::New(result.index), core::New(result.count), dim, k,
                 options);
    return result;
}

std::size_t TopKDistinctScratchBytes(const XTensor* a, const XTensor* b, const XTensor* index,
                                     const XTensor* count, int dim, std::int64_t k,
                                     const TopKDistinctOptions& options) {
    return detail::ScratchBytesOf(options, [&](const TopKDistinctOptions& dry) {
        ranking::Run(a, core::Unwritten(b), core::Unwritten(index), core::Unwritten(count), dim, k, dry);
    });
}

}  // namespace kbest
