// Folds long contiguous rows of 16-bit floats. They bring twice as many items with each byte, so they skip
// the way through shared memory that gives a thread one run of 32. The tree is still that of tiling.h.
//
// Beside what fold.cuh asks of an Op, it has:
//
//     Bits Padding<T>()                       which changes no result
//     State Leaf(const NarrowTile<T>&)        whole warps call it, and the first lane needs the result
#pragma once

#include <algorithm>

#include "core/math/integer.h"
#include "fold/cuda/fold.cuh"
#include "select/cuda/vector.cuh"

namespace kbest::fold::cuda {

using NarrowTypes = TypeSet<Float16, BFloat16>;

// A warp's items. Vector i of lane l holds the eight from `first` + 8 (32 i + l) on.
template <class T>
struct NarrowTile {
    using Vector = select::Vector<T>;
    static constexpr int kLoads = 8;
    static constexpr int kWidth = Vector::kWidth;
    static constexpr int kItems = kLoads * kWarpSize * kWidth;

    const std::uint16_t* start;
    std::int64_t first;
    int count;
    Vector vectors[kLoads + 1];  // the last is spare room

    __device__ NarrowTile(const std::uint16_t* row, std::int64_t n, std::int64_t firstItem,
                          std::uint16_t padding)
        : start(row + firstItem), first(firstItem), count(Place::Clamp(n - firstItem, kItems)) {
        // Each lane loads an aligned vector that begins `skew` items early, and takes the rest from the next
        // lane.
        const int skew = static_cast<int>(reinterpret_cast<std::uintptr_t>(start) / sizeof(T) % kWidth);
        const bool hasHead = first == 0 && skew != 0;
        const int end = Place::Clamp(n - first, kItems + (skew == 0 ? 0 : kWidth - skew));
#pragma unroll
        for (int i = 0; i <= kLoads; ++i) {
            const int item = (i * kWarpSize + LaneId()) * kWidth - skew;
#pragma unroll
            for (unsigned& word : vectors[i].word) word = padding * 0x10001U;
            if (item + kWidth <= end && (i > 0 || item >= 0 || !hasHead))
                vectors[i] = Vector::LoadOnce(start + item);
        }
        // Of the partial vectors at the row's two ends, lanes 0 to 7 and 8 to 15 load an item each.
        const int tail = (end + skew) / kWidth;
        const bool hasTail = (end + skew) % kWidth != 0;
        if (hasHead || hasTail) {
            const int item = (LaneId() < kWidth ? 0 : tail * kWidth) + LaneId() % kWidth - skew;
            const unsigned own = item >= 0 && item < end ? start[item] : padding;
            const unsigned pair = own | __shfl_down_sync(kFullWarp, own, 1) << 16;
            if (hasHead) Insert(0, pair, 0);
            if (hasTail) Insert(tail, pair, kWidth);
        }
        if (skew != 0) Realign(skew);
    }

private:
    // The vector with this number is the pairs that every other lane holds, from `firstLane` on.
    __device__ void Insert(int number, unsigned pair, int firstLane) {
#pragma unroll
        for (int j = 0; j < 4; ++j) {
            const unsigned word = __shfl_sync(kFullWarp, pair, firstLane + 2 * j);
#pragma unroll
            for (int i = 0; i <= kLoads; ++i)
                vectors[i].word[j] = i * kWarpSize + LaneId() == number ? word : vectors[i].word[j];
        }
    }

    __device__ void Realign(int skew) {
        const auto realign = [&]<int kWords>() {
#pragma unroll
            for (int i = 0; i < kLoads; ++i) {
                const Vector& following = vectors[i + 1];
                unsigned words[8];
#pragma unroll
                for (int j = 0; j < 4; ++j) words[j] = vectors[i].word[j];
#pragma unroll
                for (int j = 0; j <= kWords; ++j)
                    words[4 + j] =
                        __shfl_sync(kFullWarp, LaneId() == 0 ? following.word[j] : words[j], LaneId() + 1);
#pragma unroll
                for (int j = 0; j < 4; ++j)
                    vectors[i].word[j] =
                        __funnelshift_r(words[kWords + j], words[kWords + j + 1], 16 * (skew & 1));
            }
        };
        if (skew < 4) return skew < 2 ? realign.template operator()<0>() : realign.template operator()<1>();
        skew < 6 ? realign.template operator()<2>() : realign.template operator()<3>();
    }
};

// A block takes a piece of a row, whose tiles its warps share. Their states then meet in the first warp.
inline constexpr int kNarrowPieceTiles = kWarpSize;

template <class T, class Op, class State = typename Op::State>
__global__ void __launch_bounds__(256)
    NarrowRowsKernel(const __grid_constant__ Op op, unsigned pieces, int pieceTiles, State* states) {
    using Tile = NarrowTile<T>;
    __shared__ State ofTiles[kNarrowPieceTiles];
    const Table& input = op.problem.input;
    const unsigned row = blockIdx.x / pieces;
    const std::int64_t first = std::int64_t{blockIdx.x % pieces} * pieceTiles * Tile::kItems;
    const int tiles =
        Place::Clamp(math::CeilDiv<std::int64_t>(input.length - first, Tile::kItems), pieceTiles);
    const auto* const items = input[row].template Address<std::uint16_t>();
    AwaitEarlierKernels();
    AdmitNextKernel();

    const int warps = static_cast<int>(blockDim.x) / kWarpSize;
#pragma unroll 1
    for (int tile = UniformWarpId(); tile < tiles; tile += warps) {
        const State state =
            op.Leaf(Tile(items, input.length, first + tile * Tile::kItems, op.template Padding<T>()));
        if (LaneId() == 0) ofTiles[tile] = state;
    }
    __syncthreads();
    if (UniformWarpId() != 0) return;

    State state = LaneId() < tiles ? ofTiles[LaneId()] : op.Identity();
#pragma unroll 1
    for (int distance = 1; distance < tiles; distance *= 2)
        state = op.Merge(state, Shuffle(state, LaneId() ^ distance));
    if (LaneId() != 0) return;
    if (states == nullptr) return op.Finish(row, state);
    states[blockIdx.x] = state;
}

// Shorter rows would leave most of a tile empty.
inline bool SuitsNarrowRows(const Table& input) {
    constexpr std::int64_t kMostItems = std::int64_t{1} << 40;  // only a broadcast input has more
    return IsIn<NarrowTypes>(input.type) && input.strides.along == 1 && input.length >= 1500 &&
           input.RowCount() <= kMostItems / input.length;
}

template <class Op, class State = typename Op::State>
void FoldNarrowRows(core::Stages& stages, const char* what, const Op& op) {
    constexpr int kItems = NarrowTile<Float16>::kItems;
    const Table& input = op.problem.input;
    const std::int64_t tiles = math::CeilDiv<std::int64_t>(input.length, kItems);
    // Whole rows save a launch, unless they are too few to share the card evenly.
    const int pieceTiles = input.RowCount() * math::CeilDiv<std::int64_t>(tiles, kNarrowPieceTiles) >=
                                   (tiles <= 16 ? 1 : 8) * stages.Gpu()->multiprocessors
                               ? kNarrowPieceTiles
                               : 4;
    const Tiling tiling{.rows = input.RowCount(), .pieces = math::CeilDiv<std::int64_t>(tiles, pieceTiles)};
    State* const states = tiling.pieces == 1 ? nullptr : stages.NewArray<State>(tiling.rows * tiling.pieces);
    // A last tile of a few items earns no warp of its own.
    const auto warps = static_cast<int>(
        std::clamp<std::int64_t>((input.length + kItems / 2) / kItems, 1, std::min(pieceTiles, 8)));
    if (stages.IsRunning()) {
        DispatchDataType<NarrowTypes>(input.type, [&]<class T>(std::type_identity<T>) {
            Launch<NarrowRowsKernel<T, Op>>(what, {tiling.rows * tiling.pieces, warps * kWarpSize},
                                            stages.GpuStream(), op, static_cast<unsigned>(tiling.pieces),
                                            pieceTiles, states);
        });
    }
    if (states != nullptr) FoldTiles(stages, what, op, PlanMerge(tiling, *stages.Gpu()), states);
}

}  // namespace kbest::fold::cuda
