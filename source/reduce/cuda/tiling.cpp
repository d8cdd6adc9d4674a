#include "reduce/cuda/tiling.h"

#include <kbest/error.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "front/scratch.h"
#include "math/integer.h"

namespace kbest::reduce::cuda {
namespace {

using math::CeilDiv;

constexpr int kUsualThreadBits = 8;

constexpr int kMaxSteps = 1 << kStepBits;

int BitsFor(std::int64_t count) {
    return count <= 1 ? 0 : static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count - 1)));
}

int MaxThreadBits(const DeviceLimits& limits) {
    const std::size_t threads = std::min<std::size_t>(limits.sharedBytesPerBlock / kSlotBytes, kMaxThreads);
    return BitsFor(static_cast<std::int64_t>(std::bit_floor(threads)));
}

int RunBits(const RowView& input) { return BitsFor(kRunBytes / UnitSize(WideType(input.type))); }

// Tiles for blocks of this size. Across rows, a group has 2^wantedRowBits of them if that many are
// neighbours.
Tiling Cut(const RowView& input, int runBits, int threadBits, int wantedRowBits = kWarpBits) {
    Tiling tiling{.rows = input.rows, .n = input.n, .runBits = runBits, .isAcross = input.IsColumnar()};
    const int leastRowBits = tiling.isAcross ? std::min(wantedRowBits, BitsFor(input.innerCount)) : 0;
    const std::int64_t runs = std::max<std::int64_t>(CeilDiv(input.n, 1 << runBits), 1);
    tiling.laneBits = std::min(BitsFor(runs), threadBits - leastRowBits);
    tiling.rowBits = threadBits - tiling.laneBits;
    tiling.groups = CeilDiv(input.rows, 1 << tiling.rowBits);
    tiling.pieces = CeilDiv(runs, 1 << tiling.laneBits);
    return tiling;
}

Tiling InSteps(Tiling tiling, std::int64_t steps) {
    tiling.steps = static_cast<int>(steps);
    tiling.pieces = CeilDiv(tiling.pieces, steps);
    // Only a broadcast input can be this large.
    constexpr std::int64_t kMaxBlocks = std::numeric_limits<std::int32_t>::max();
    if (tiling.Blocks() > kMaxBlocks) {
        throw InvalidArgument(MakeMessage("Reduce: ", tiling.rows, " rows of ", tiling.n, " items need ",
                                          tiling.Blocks(), " blocks but a GPU's limit is ", kMaxBlocks));
    }
    return tiling;
}

Tiling PlanRuns(const RowView& input, int runBits, const DeviceLimits& limits) {
    // The kernels' registers allow a multiprocessor this many threads.
    const std::int64_t resident = std::int64_t{limits.multiprocessors} * kMaxThreads;
    // Whole rows save a launch. Several steps are taken only while the card is three quarters full.
    for (int threadBits = kUsualThreadBits; threadBits <= MaxThreadBits(limits); ++threadBits) {
        const Tiling tiling = Cut(input, runBits, threadBits);
        const bool fillsCard = 4 * tiling.groups * tiling.Threads() >= 3 * resident;
        if (tiling.pieces <= (fillsCard ? kMaxSteps : 1)) return InSteps(tiling, tiling.pieces);
    }
    const Tiling tiling = Cut(input, runBits, kUsualThreadBits);
    // More steps leave less to merge, but must not lengthen the last wave of blocks.
    const auto stepsInAll = [&](int steps) {
        return steps * CeilDiv(tiling.groups * CeilDiv(tiling.pieces, steps), resident / tiling.Threads());
    };
    int steps = kMaxSteps;
    while (stepsInAll(steps) > stepsInAll(1) + stepsInAll(1) / 16) steps /= 2;
    return InSteps(tiling, steps);
}

}  // namespace

Tiling PlanMap(const RowView& input, const DeviceLimits& limits) {
    // Fewer columns side by side are better than a second read, down to one sector of them.
    for (int rowBits = kWarpBits; rowBits >= BitsFor(kSectorBytes / UnitSize(input.type)); --rowBits) {
        for (int threadBits = kUsualThreadBits; threadBits <= MaxThreadBits(limits); ++threadBits) {
            const Tiling tiling = Cut(input, RunBits(input), threadBits, rowBits);
            if (tiling.pieces == 1) return InSteps(tiling, 1);
        }
    }
    return InSteps(Cut(input, RunBits(input), kUsualThreadBits), 1);
}

Tiling PlanFold(const RowView& input, const DeviceLimits& limits) {
    return PlanRuns(input, RunBits(input), limits);
}

Tiling PlanMerge(const Tiling& earlier, const DeviceLimits& limits) {
    return PlanRuns(RowView::Dense(nullptr, X_FLOAT, earlier.rows, earlier.pieces), 0, limits);
}

std::size_t PieceBytes(const Tiling& tiling, std::size_t stateBytes) {
    return front::AlignedBytes(static_cast<std::size_t>(tiling.rows * tiling.pieces) * stateBytes);
}

std::size_t FoldBytes(const Tiling& tiling, std::size_t stateBytes, const DeviceLimits& limits) {
    if (tiling.pieces == 1) return 0;
    return PieceBytes(tiling, stateBytes) + FoldBytes(PlanMerge(tiling, limits), stateBytes, limits);
}

}  // namespace kbest::reduce::cuda
