// CumSum on a GPU, along the tree of fold/cuda/tiling.h: a left child starts from its parent's carry, and a
// right child from that plus the left child's sum.
//
// Rows that fit in a block are read once. Longer ones take the sums of their pieces, a scan of those, and the
// pieces again. No block waits for another, and scratch is written before it is read.
#include "fold/cuda/items.cuh"
#include "fold/cumsum/problem.h"
#include "fold/reduce/cuda/sum.h"

namespace kbest::scan {
namespace {

using fold::Plus;
using namespace fold::cuda;

// Leaves each left child's sum in its last item, and returns the node's sum.
template <int kFirst, int kSize, class Wide>
__device__ Wide SweepUp(Items<Wide>& items) {
    if constexpr (kSize == 1) {
        return items.at[kFirst];
    } else {
        const Wide left = items.at[kFirst + kSize / 2 - 1] = SweepUp<kFirst, kSize / 2>(items);
        return Plus(left, SweepUp<kFirst + kSize / 2, kSize / 2>(items));
    }
}

// Replaces each of those by the carry into the right child, which is that item's inclusive sum.
template <int kFirst, int kSize, class Wide>
__device__ void SweepDown(Items<Wide>& items, Wide carry) {
    if constexpr (kSize > 1) {
        Wide& middle = items.at[kFirst + kSize / 2 - 1];
        middle = Plus(carry, middle);
        SweepDown<kFirst, kSize / 2>(items, carry);
        SweepDown<kFirst + kSize / 2, kSize / 2>(items, middle);
    }
}

// The carry into this thread's run, from the carry into its tile.
template <class Wide>
__device__ Wide CarryIntoRun(const Place& place, int levels, Wide sum, Wide carry) {
    Wide* const siblings = reinterpret_cast<Wide*>(Slot(threadIdx.x) + sizeof(uint4));
#pragma unroll 1
    for (int level = 0; level < levels; ++level) {
        const Wide other = siblings[level] = place.Exchange(sum, level);
        sum = Plus(sum, other);
    }
#pragma unroll 1
    for (int level = levels - 1; level >= 0; --level) {
        if (place.IsRightAt(level)) carry = Plus(carry, siblings[level]);
    }
    return carry;
}

// Whether each warp scans the sums of its row's pieces for itself, which saves a launch.
KBEST_HOST_DEVICE bool WarpScansPieces(const Tiling& tiling) {
    return !tiling.isAcross && tiling.pieces <= kWarpSize;
}

// `pieces` is null for whole rows. Else it has each piece's sum if WarpScansPieces, or the carry into it.
template <class Wide>
__global__ void __launch_bounds__(kMaxThreads)
    ScanKernel(const Tiling tiling, const __grid_constant__ Problem problem, const Wide* pieces) {
    constexpr int kCount = Items<Wide>::kCount;
    const Place place = Place::FromTheEnd(tiling);
    const Run run = place.RunAt(tiling);
    const bool scansPieces = pieces != nullptr && WarpScansPieces(tiling);
    const unsigned piece = scansPieces ? LaneId() : place.piece;
    PrefetchArgument(problem);
    Wide carry = 0;
    Items<Wide> items;  // unpadded, as no sum takes in a later item
    items.AwaitAndLoad(tiling, problem.input, run, [&] {
        if (pieces != nullptr && place.row < tiling.rows && piece < tiling.pieces)
            carry = pieces[place.row * tiling.pieces + piece];
    });

    const Wide sum = SweepUp<0, kCount>(items);
    if (scansPieces) {
        const int levels = Place::LevelsFor(static_cast<int>(tiling.pieces));
        carry = Shuffle(CarryIntoRun(place, levels, carry, Wide{0}), static_cast<int>(place.piece));
    }
    carry = CarryIntoRun(place, tiling.rowThreadBits, sum, carry);
    SweepDown<0, kCount>(items, carry);
    items.at[kCount - 1] = Plus(carry, sum);

    if (problem.isExclusive) {
#pragma unroll
        for (int i = kCount - 1; i > 0; --i) items.at[i] = items.at[i - 1];
        items.at[0] = carry;
    }
    items.Store(tiling, problem.output, run);
}

}  // namespace

void RunCuda(core::Stages& stages, const Problem& problem) {
    const Tiling tiling = PlanMap(problem.input, *stages.Gpu());
    const TENSOR_DATA_TYPE wide = fold::WideType(problem.input.type);
    core::Table sums;
    if (tiling.pieces > 1) {
        sums = stages.NewTable({.outer = tiling.rows}, tiling.pieces, wide);
        if (stages.IsRunning()) LaunchPieceSums(problem.input, tiling, sums.data, stages.GpuStream());
        if (!WarpScansPieces(tiling)) RunCuda(stages, {.input = sums, .output = sums, .isExclusive = true});
    }
    if (!stages.IsRunning()) return;
    DispatchDataType<fold::WideTypes>(wide, [&]<class Wide>(std::type_identity<Wide>) {
        LaunchTiles<ScanKernel<Wide>>("launching a scan", tiling, stages.GpuStream(), problem,
                                      static_cast<const Wide*>(sums.data));
    });
}

}  // namespace kbest::scan
