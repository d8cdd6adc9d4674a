// Folds rows on a GPU, along the tree that tiling.h describes. An Op has:
//
//     State
//     State Identity()                        which Merge must leave the other state unchanged by
//     State Leaf(const Tiling&, const Run&)   loads and folds a run; whole warps call it
//     State Merge(State left, State right)
//     kFinishes, and if so void Finish(row, State)
#pragma once

#include "core/stages.h"
#include "fold/cuda/items.cuh"

namespace kbest::fold::cuda {

// The states of `count` pieces of each row.
template <class State>
struct PieceStates {
    const State* states = nullptr;
    int count = 0;
};

// Folds the input, or the `earlier` states if there are any. It leaves a state for each piece in `states`, or
// finishes the rows if that is null.
template <class Op, class State = typename Op::State>
__global__ void __launch_bounds__(kMaxThreads)
    FoldKernel(const Tiling tiling, const Op op, const State* earlier, State* states) {
    const Place place(tiling, blockIdx.x);
    const Run run = place.RunAt(tiling);
    AwaitEarlierKernels();
    AdmitNextKernel();

    State state = op.Identity();
    if (earlier == nullptr) {
        if (__any_sync(kFullWarp, run.count > 0)) state = op.Leaf(tiling, run);
    } else if (run.count > 0) {
        state = earlier[run.row * tiling.n + run.first];
    }
    state = place.Climb(op, state, tiling.rowThreadBits);

    if (place.rowThread != 0 || place.row >= tiling.rows) return;
    if constexpr (Op::kFinishes) {
        if (states == nullptr) return op.Finish(place.row, state);
    }
    states[place.row * tiling.pieces + place.piece] = state;
}

// Launches a fold of the `earlier` states and its merges, until at most `mostPieces` states of a row are
// left. For an Op that finishes its rows, that is 1.
template <class Op, class State = typename Op::State>
PieceStates<State> FoldTiles(core::Stages& stages, const char* what, const Op& op, Tiling tiling,
                             const typename Op::State* earlier, int mostPieces = 1) {
    for (;; tiling = PlanMerge(tiling, *stages.Gpu())) {
        const bool isLast = tiling.pieces <= mostPieces;
        State* const states =
            isLast && Op::kFinishes ? nullptr : stages.NewArray<State>(tiling.rows * tiling.pieces);
        if (stages.IsRunning())
            LaunchTiles<FoldKernel<Op>>(what, tiling, stages.GpuStream(), op, earlier, states);
        if (isLast) return {states, static_cast<int>(tiling.pieces)};
        earlier = states;
    }
}

// The same, from the input.
template <class Op, class State = typename Op::State>
PieceStates<State> FoldRows(core::Stages& stages, const char* what, const Op& op, const Table& input,
                            int mostPieces = 1) {
    return FoldTiles(stages, what, op, PlanFold(input, *stages.Gpu()), nullptr, mostPieces);
}

}  // namespace kbest::fold::cuda
