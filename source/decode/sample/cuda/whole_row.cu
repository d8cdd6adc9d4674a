// The kernels that draw from whole rows. A block takes a row. Where that leaves multiprocessors idle, an
// earlier kernel tallies the rows in pieces, since the weights are most of the work.
#include <kbest/dtype_traits.h>
#include <kbest/block/reduce.cuh>
#include <kbest/launch.cuh>

#include <algorithm>

#include "decode/sample/cuda/finder.cuh"

namespace kbest::sampling {
namespace {

// The block that draws must read every piece's tally, which is as large as 3,000 logits.
constexpr int kMaxPieces = 16;
constexpr int kMinPieceWords = 8192;

struct PieceTally {
    std::uint64_t masses[kBins];
    unsigned counts[kBins];
    std::uint64_t minPMass;
};

int PiecesPerRow(const Problem& problem, int multiprocessors) {
    const auto pieces =
        std::min<std::int64_t>(multiprocessors / problem.rows, problem.vocabulary / kMinPieceWords);
    return static_cast<int>(std::clamp<std::int64_t>(pieces, 1, kMaxPieces));
}

template <class T>
__device__ RowDraw DrawOf(const Problem& problem, std::int64_t row) {
    return {problem, row, math::Widen(static_cast<const T*>(problem.bestLogits.data)[row])};
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    TallyKernel(const __grid_constant__ Problem problem, unsigned pieces, PieceTally* tallies) {
    __shared__ Histogram histogram;
    __shared__ std::uint64_t sums[BlockReduceStorage(kThreads)];
    const unsigned row = blockIdx.x / pieces;
    const unsigned piece = blockIdx.x % pieces;
    const unsigned pieceWords = problem.vocabulary / pieces;
    const unsigned first = piece * pieceWords;
    const unsigned words = piece + 1 < pieces ? pieceWords : problem.vocabulary - first;
    AwaitEarlierKernels();
    AdmitNextKernel();

    const RowDraw draw = DrawOf<T>(problem, row);
    if (draw.TakesBest()) return;
    const TallyShare share = TallyWords(RowOf<T>(problem, row, first, words), draw, histogram);
    PieceTally& tally = tallies[blockIdx.x];
    tally.masses[threadIdx.x] = share.bin.mass;
    tally.counts[threadIdx.x] = share.bin.count;
    const std::uint64_t minPMass = BlockReduce(share.minPMass, SumOp{}, sums);
    if (threadIdx.x == 0) tally.minPMass = minPMass;
}

__device__ TallyShare JoinPieces(const PieceTally* tallies, unsigned pieces) {
    TallyShare share{{}, threadIdx.x < pieces ? tallies[threadIdx.x].minPMass : 0};
#pragma unroll 8
    for (unsigned piece = 0; piece < pieces; ++piece)
        share.bin = share.bin + Tally{tallies[piece].masses[threadIdx.x], tallies[piece].counts[threadIdx.x]};
    return share;
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    DrawKernel(const __grid_constant__ Problem problem, std::int64_t firstRow, unsigned pieces,
               const PieceTally* tallies) {
    __shared__ FinderStorage storage;
    // Drops the scans' code for partial warps, whose masks would crowd the registers.
    __builtin_assume(blockDim.x == kThreads && threadIdx.x < kThreads);
    const std::int64_t row = firstRow + blockIdx.x;
    const select::Row<T> logits = RowOf<T>(problem, row, 0, problem.vocabulary);
    AwaitEarlierKernels();
    AdmitNextKernel();

    const RowDraw draw = DrawOf<T>(problem, row);
    if (draw.TakesBest()) {
        if (threadIdx.x == 0) draw.WriteBest();
        return;
    }
    const TallyShare share =
        pieces > 1 ? JoinPieces(tallies + row * pieces, pieces) : TallyWords(logits, draw, storage.histogram);
    Finder<T> finder(logits, draw.Gauge(), share.bin, storage);
    const std::uint64_t minPMass =
        draw.LeastWeight() > 1 ? BlockReduce(share.minPMass, SumOp{}, storage.sums) : finder.All().mass;
    DrawFromWholeRow(draw, finder.All(), minPMass, finder, threadIdx.x == 0);
}

}  // namespace

void DrawFromWholeRows(core::Stages& stages, const Problem& problem) {
    const unsigned pieces = PiecesPerRow(problem, stages.Gpu()->multiprocessors);
    auto* const tallies =
        static_cast<PieceTally*>(stages.Borrow(pieces > 1 ? problem.rows * pieces * sizeof(PieceTally) : 0));
    if (!stages.IsRunning()) return;
    CUstream_st* const stream = stages.GpuStream();
    DispatchDataType<FloatTypes>(problem.logits.type, [&]<class T>(std::type_identity<T>) {
        if (pieces > 1) {
            Launch<TallyKernel<T>>("Sample: tally", {problem.rows * pieces, kThreads}, stream, problem,
                                   pieces, tallies);
        }
        for (std::int64_t firstRow = 0; firstRow < problem.rows; firstRow += kMaxBlocks) {
            Launch<DrawKernel<T>>("Sample: draw", {std::min(kMaxBlocks, problem.rows - firstRow), kThreads},
                                  stream, problem, firstRow, pieces, tallies);
        }
    });
}

}  // namespace kbest::sampling
