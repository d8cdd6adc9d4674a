#include "fold/cuda/tiling.h"

#include <kbest/error.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "core/math/integer.h"

namespace kbest::fold::cuda {
namespace {

using math::CeilDiv;

constexpr int kUsualThreadBits = 8;

int BitsFor(std::int64_t count) {
    return count <= 1 ? 0 : static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count - 1)));
}

int MaxThreadBits(const DeviceLimits& limits) {
    return math::FloorLog2(std::min<std::int64_t>(limits.sharedBytesPerBlock / kSlotBytes, kMaxThreads));
}

int RunBits(const Table& input) { return BitsFor(kRunBytes / UnitSize(WideType(input.type))); }

// Tiles for blocks of this size. Across rows, a group has 2^wantedRowBits of them if that many are
// neighbours.
Tiling Cut(const Table& input, int runBits, int threadBits, int wantedRowBits = kWarpBits) {
    Tiling tiling{
        .rows = input.RowCount(), .n = input.length, .runBits = runBits, .isAcross = input.IsColumnar()};
    const int leastRowBits = tiling.isAcross ? std::min(wantedRowBits, BitsFor(input.inner)) : 0;
    const std::int64_t runs = std::max<std::int64_t>(CeilDiv(input.length, 1 << runBits), 1);
    tiling.rowThreadBits = std::min(BitsFor(runs), threadBits - leastRowBits);
    tiling.rowBits = threadBits - tiling.rowThreadBits;
    tiling.groups = CeilDiv(input.RowCount(), 1 << tiling.rowBits);
    tiling.pieces = CeilDiv(runs, 1 << tiling.rowThreadBits);
    return tiling;
}

Tiling Checked(const Tiling& tiling) {
    // Only a broadcast input can be this large.
    constexpr std::int64_t kMaxBlocks = std::numeric_limits<std::int32_t>::max();
    if (tiling.Blocks() > kMaxBlocks) {
        throw InvalidArgument(MakeMessage("Reduce: ", tiling.rows, " rows of ", tiling.n, " items need ",
                                          tiling.Blocks(), " blocks but a GPU's limit is ", kMaxBlocks));
    }
    return tiling;
}

// Whole rows, if they fit a block of at most 2^mostThreadBits threads with at least 2^leastRowBits columns
// side by side.
Tiling PlanRuns(const Table& input, int runBits, int mostThreadBits, int leastRowBits = kWarpBits) {
    for (int rowBits = kWarpBits; rowBits >= leastRowBits; --rowBits) {
        for (int threadBits = kUsualThreadBits; threadBits <= mostThreadBits; ++threadBits) {
            const Tiling tiling = Cut(input, runBits, threadBits, rowBits);
            if (tiling.pieces == 1) return Checked(tiling);
        }
    }
    // Small blocks drift apart, so that some load while others add. On an H100, 128 threads beat 256 by up to
    // 7% on rows of 50,000 16-bit items, and tie on f32. Columns need 32 times the threads of one row.
    return Checked(Cut(input, runBits, input.IsColumnar() ? kUsualThreadBits : kUsualThreadBits - 1));
}

}  // namespace

Tiling PlanMap(const Table& input, const DeviceLimits& limits) {
    // Fewer columns side by side are better than a second read, down to one sector of them.
    return PlanRuns(input, RunBits(input), MaxThreadBits(limits),
                    BitsFor(kSectorBytes / UnitSize(input.type)));
}

Tiling PlanFold(const Table& input, const DeviceLimits& limits) {
    // A larger block would save a launch, but lose more: 16.8 us against 15.0 on 256 rows of 32,128.
    return PlanRuns(input, RunBits(input), std::min(kUsualThreadBits, MaxThreadBits(limits)));
}

Tiling PlanMerge(const Tiling& earlier, const DeviceLimits& limits) {
    return PlanRuns(Table::Dense(nullptr, X_FLOAT, earlier.rows, 1, earlier.pieces), 0,
                    MaxThreadBits(limits));
}

}  // namespace kbest::fold::cuda
