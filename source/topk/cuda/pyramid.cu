// Writes levels of group maxima to scratch, one launch for each, ahead of a radix select on long rows. One
// kernel reads along contiguous rows, and the other across strided ones. Both spread evenly over the card.
#include <kbest/dtype_traits.h>
#include <kbest/launch.cuh>

#include <algorithm>

#include "select/cuda/group_maxima.cuh"
#include "topk/cuda/row_access.cuh"

namespace kbest::topk {
namespace {

using namespace select;

constexpr unsigned kWarps = Pyramid::kThreads / kWarpSize;

// For rows whose items are neighbours in memory: each warp takes one tile.
template <class T>
__global__ void __launch_bounds__(Pyramid::kThreads)
    RowMaximaKernel(const __grid_constant__ Batch batch, const __grid_constant__ Pyramid pyramid, int level,
                    unsigned tilesPerRow) {
    AwaitEarlierKernels();
    AdmitNextKernel();
    const unsigned task = blockIdx.x * kWarps + WarpId();
    const unsigned row = task / tilesPerRow;
    if (row >= batch.rows) return;
    const Pyramid::Maxima& target = pyramid.maxima[level];
    const GroupMaxima<T> maxima{LevelOf(batch, pyramid, row, RowAccess<T>(batch, row).Input(), level),
                                target.groupShift,
                                batch.ranking,
                                {MaximaOf<T>(batch, target, row)}};
    if (level == 0 && pyramid.bypassesCache) {
        maxima.template WriteTile<true>(task % tilesPerRow);
    } else {
        maxima.WriteTile(task % tilesPerRow);
    }
}

// For strided rows: a thread takes one group, and `rowsAcross` neighbouring threads take neighbouring rows.
template <class T>
__global__ void __launch_bounds__(Pyramid::kThreads)
    ColumnMaximaKernel(const __grid_constant__ Batch batch, const Pyramid::Maxima target,
                       unsigned rowsAcross) {
    constexpr int kLoads = 16;
    AwaitEarlierKernels();
    AdmitNextKernel();
    // The limit on scratch keeps a batch's maxima, and so these numbers, within 32 bits.
    const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
    const unsigned task = thread / rowsAcross;
    const unsigned group = task % target.pitch;
    const unsigned rowNumber = task / target.pitch * rowsAcross + thread % rowsAcross;
    if (rowNumber >= batch.rows) return;
    const Row<T> row = RowAccess<T>(batch, rowNumber).Input();
    if (group >= row.Groups(target.groupShift)) return;

    const int groupBits = GroupBits<T>(target.groupShift);
    const unsigned last = min(((group + 1) << groupBits), row.length) - 1;
    Key<T> best = 0;
    for (unsigned first = group << groupBits; first <= last; first += kLoads) {
        Bits<T> loaded[kLoads];
#pragma unroll
        for (int i = 0; i < kLoads; ++i) loaded[i] = row.data[min(first + i, last) * row.stride];
#pragma unroll
        for (const Bits<T> bits : loaded) best = max(best, KeyOf<T>(bits, batch.ranking));
    }
    MaximaOf<T>(batch, target, rowNumber)[group] = FromKey<T>(static_cast<Bits<T>>(best), batch.ranking);
}

template <class T>
void LaunchLevel(const Batch& batch, const Pyramid& pyramid, int level, cudaStream_t stream) {
    const Pyramid::Maxima& target = pyramid.maxima[level];
    if (level == 0 && batch.problem.input.strides.along != 1) {
        const std::int64_t rowsAcross =
            std::min<std::int64_t>({batch.problem.input.inner, batch.rows, Pyramid::kThreads});
        const std::int64_t threads = CeilDiv(batch.rows, rowsAcross) * rowsAcross * target.pitch;
        Launch<ColumnMaximaKernel<T>>("TopK: column maxima",
                                      {CeilDiv<std::int64_t>(threads, Pyramid::kThreads), Pyramid::kThreads},
                                      stream, batch, target, static_cast<unsigned>(rowsAcross));
    } else {
        const auto tiles = CeilDiv<std::int64_t>(std::int64_t{target.pitch} << target.groupShift,
                                                 GroupMaxima<T>::kTileVectors);
        Launch<RowMaximaKernel<T>>("TopK: row maxima",
                                   {CeilDiv<std::int64_t>(batch.rows * tiles, kWarps), Pyramid::kThreads},
                                   stream, batch, pyramid, level, static_cast<unsigned>(tiles));
    }
}

}  // namespace

void LaunchPyramid(const Batch& batch, const Pyramid& pyramid, CUstream_st* stream) {
    DispatchKeyType(batch.problem.input.type, [&]<class T>(std::type_identity<T>) {
        for (int level = 0; level < pyramid.levels; ++level) LaunchLevel<T>(batch, pyramid, level, stream);
    });
}

}  // namespace kbest::topk
