// The kernel that reorders caches in place. A column is one unit at one position, in all beams of a sentence.
// One block holds all of a column, and reads it before it writes, so no spare copy is needed.
//
// Sentences differ widely in how much moves, and the host does not know. So each block adds up the tiles of
// columns that move in its cache, and takes an equal share of those.
#include <kbest/block/scan.cuh>
#include <kbest/launch.cuh>

#include <algorithm>
#include <bit>

#include "core/math/integer.h"
#include "decode/beam_search/caches/problem.h"

namespace kbest::search {
namespace {

using math::CeilDiv;

constexpr int kThreads = 256;
constexpr int kUnitsPerThread = 8;  // in flight at once: its beams x its columns
// A beam that starts later than this just moves some positions that are equal.
constexpr int kLatest = INT_MAX - 1;
static_assert(kMostBeamsReorderedOnGpu == kThreads * kUnitsPerThread);

// Caches of 16-byte units have kernels of their own, which count in 32 bits and so divide quickly and need
// few registers.
bool IsVectorised(const CacheLayout& layout) {
    return layout.unit == 16 && layout.units.count * layout.positions < INT_MAX;
}
constexpr int BlocksPerMultiprocessor(bool isVectorised) { return isVectorised ? 3 : 2; }

// As many caches as a kernel's arguments have room for.
struct CacheBatch {
    static constexpr int kCaches = 256;
    static constexpr int kLayouts = 4;

    Moves moves;
    unsigned threadsPerBeam;  // neighbouring threads hold other columns of the same beams
    unsigned splits;          // blocks for each cache
    int sentencesPerTable;    // of a MoveTable
    bool isFirstLaunch;       // of its call
    int cacheCount;
    int layoutCount;
    std::byte* data[kCaches];
    std::uint8_t layoutOf[kCaches];
    CacheLayout layouts[kLayouts];

    // Returns false if there is no room.
    bool Add(const Cache& cache) {
        const auto number = std::find(layouts, layouts + layoutCount, cache.layout) - layouts;
        if (cacheCount == kCaches || number == kLayouts) return false;
        if (number == layoutCount) layouts[layoutCount++] = cache.layout;
        data[cacheCount] = cache.data;
        layoutOf[cacheCount++] = static_cast<std::uint8_t>(number);
        return true;
    }
};

struct BeamMove {
    int parent;
    int begin;  // the first position that moves, counted from the sentence's
};

// What moves in some sentences: at most one for each thread, and as many as `beams` has room for. It lies in
// shared memory, since streaming the caches would push it out of L1.
struct MoveTable {
    std::int64_t endTiles[kThreads];  // the tiles of this sentence and all before it
    std::int64_t begins[kThreads];    // the first position that moves
    std::int64_t ends[kThreads];
    BeamMove beams[kMostBeamsReorderedOnGpu];
    std::int64_t scan[BlockExclusiveScanStorage(kThreads)];
};

// Some columns of one sentence of one cache.
struct Tile {
    const CacheLayout& layout;
    const BeamMove* beams;
    std::byte* start;  // of beam 0, at the first position that moves
    std::int64_t positions;
    std::int64_t firstColumn;
};

// Columns are numbered in the order of their addresses. Count is wide enough for their number.
template <int kBeams, class Unit, class Count>
__device__ void MoveTile(const CacheBatch& batch, const Tile& tile) {
    constexpr int kColumns = kUnitsPerThread / kBeams;
    const CacheLayout& layout = tile.layout;
    const auto near = static_cast<Count>(layout.nearUnits);
    const auto positions = static_cast<Count>(tile.positions);
    const int firstBeam = static_cast<int>(threadIdx.x / batch.threadsPerBeam) * kBeams;

    std::byte* places[kColumns];
    int at[kColumns];
#pragma unroll
    for (int i = 0; i < kColumns; ++i) {
        const Count column = static_cast<Count>(tile.firstColumn) + i * batch.threadsPerBeam +
                             (threadIdx.x & (batch.threadsPerBeam - 1));
        const Count run = column / near;
        const Count far = run / positions;
        const Count unit = far * near + (column - run * near);
        const Count position = run - far * positions;
        at[i] = unit < static_cast<Count>(layout.units.count)
                    ? static_cast<int>(min(position, Count{kLatest}))
                    : -1;
        places[i] = tile.start + static_cast<std::int64_t>(position) * layout.positionStride +
                    layout.units.Locate(unit).output;
    }

    Unit units[kBeams][kColumns];
    unsigned moving = 0;
#pragma unroll
    for (int b = 0; b < kBeams; ++b) {
        const BeamMove move =
            firstBeam + b < batch.moves.beams ? tile.beams[firstBeam + b] : BeamMove{0, INT_MAX};
#pragma unroll
        for (int i = 0; i < kColumns; ++i) {
            if (at[i] < move.begin) continue;
            units[b][i] = *reinterpret_cast<const Unit*>(places[i] + move.parent * layout.rowStride);
            moving |= 1U << (b * kColumns + i);
        }
    }
    if (batch.moves.beams > kBeams) __syncthreads();
#pragma unroll
    for (int b = 0; b < kBeams; ++b) {
#pragma unroll
        for (int i = 0; i < kColumns; ++i) {
            if ((moving >> (b * kColumns + i) & 1) != 0)
                *reinterpret_cast<Unit*>(places[i] + (firstBeam + b) * layout.rowStride) = units[b][i];
        }
    }
}

template <int kBeams>
__device__ void MoveTileOfAnyUnit(const CacheBatch& batch, const Tile& tile) {
    const CacheLayout& layout = tile.layout;
    if (layout.unit == 16) return MoveTile<kBeams, uint4, std::int64_t>(batch, tile);
    if (layout.unit == 8) return MoveTile<kBeams, std::uint64_t, std::int64_t>(batch, tile);
    if (layout.unit == 4) return MoveTile<kBeams, std::uint32_t, std::int64_t>(batch, tile);
    if (layout.unit == 2) return MoveTile<kBeams, std::uint16_t, std::int64_t>(batch, tile);
    MoveTile<kBeams, std::uint8_t, std::int64_t>(batch, tile);
}

// Describes `count` sentences from `first` on. Returns the number of their tiles.
__device__ std::int64_t FillMoveTable(const CacheBatch& batch, const CacheLayout& layout, std::int64_t first,
                                      int count, int tileShift, MoveTable& table) {
    std::int64_t tiles = 0;
    if (threadIdx.x < count) {
        const int beams = batch.moves.beams;
        const SentenceMoves moves = batch.moves.Of(first + threadIdx.x, layout.positions);
        const int read = moves.parents != nullptr ? beams : 0;
        std::int64_t begin = moves.end;
#pragma unroll 4
        for (int beam = 0; beam < read; ++beam) begin = min(begin, moves.Begin(beam));
#pragma unroll 4
        for (int beam = 0; beam < read; ++beam) {
            const auto own = static_cast<int>(min(moves.Begin(beam) - begin, std::int64_t{kLatest}));
            table.beams[threadIdx.x * beams + beam] = {moves.parents[beam],
                                                       moves.parents[beam] == beam ? INT_MAX : own};
        }
        table.begins[threadIdx.x] = begin;
        table.ends[threadIdx.x] = moves.end;
        tiles = (layout.units.count * (moves.end - begin) + (1 << tileShift) - 1) >> tileShift;
    }
    // One block records the call. The last has the fewest tiles, and its last threads are usually idle here.
    const int mirrored = kThreads - 1 - static_cast<int>(threadIdx.x);
    if (batch.isFirstLaunch && blockIdx.x == gridDim.x - 1 && mirrored < count)
        batch.moves.RecordCall(first + mirrored);
    const auto scan = BlockExclusiveScan(tiles, SumOp{}, std::int64_t{0}, table.scan);
    table.endTiles[threadIdx.x] = scan.before + tiles;
    __syncthreads();
    return scan.total;
}

__device__ int SentenceOf(const MoveTable& table, std::int64_t tile) {
    int sentence = 0;
#pragma unroll
    for (int step = kThreads / 2; step > 0; step /= 2)
        sentence += table.endTiles[sentence + step - 1] <= tile ? step : 0;
    return sentence;
}

template <int kBeams, bool kIsVectorised>
__global__ void __launch_bounds__(kThreads, BlocksPerMultiprocessor(kIsVectorised))
    ReorderKernel(const __grid_constant__ CacheBatch batch) {
    __shared__ MoveTable table;
    const unsigned cache = blockIdx.x / batch.splits;
    const CacheLayout& layout = batch.layouts[batch.layoutOf[cache]];
    const int tileShift = __ffs(batch.threadsPerBeam * (kUnitsPerThread / kBeams)) - 1;
    PrefetchArgument(batch.moves);
    PrefetchArgument(layout);
    AwaitEarlierKernels();
    AdmitNextKernel();

    for (std::int64_t first = 0; first < batch.moves.count; first += batch.sentencesPerTable) {
        const auto count =
            static_cast<int>(min(batch.moves.count - first, std::int64_t{batch.sentencesPerTable}));
        const std::int64_t tiles = FillMoveTable(batch, layout, first, count, tileShift, table);
#pragma unroll 1
        for (std::int64_t tile = blockIdx.x % batch.splits; tile < tiles; tile += batch.splits) {
            const int i = SentenceOf(table, tile);
            std::byte* const rows = batch.data[cache] + (first + i) * batch.moves.beams * layout.rowStride;
            const Tile own{layout, table.beams + i * batch.moves.beams,
                           rows + table.begins[i] * layout.positionStride, table.ends[i] - table.begins[i],
                           (tile - (i > 0 ? table.endTiles[i - 1] : 0)) << tileShift};
            kIsVectorised ? MoveTile<kBeams, uint4, unsigned>(batch, own)
                          : MoveTileOfAnyUnit<kBeams>(batch, own);
        }
        __syncthreads();  // before the table is filled again
    }
}

template <int kBeams, bool kIsVectorised>
void LaunchBatch(const core::Stages& stages, CacheBatch& batch) {
    batch.threadsPerBeam = std::bit_floor<unsigned>(kThreads / CeilDiv(batch.moves.beams, kBeams));
    batch.sentencesPerTable = std::min(kThreads, kMostBeamsReorderedOnGpu / batch.moves.beams);
    std::int64_t columns = 0;
    for (const CacheLayout& layout : std::span(batch.layouts, batch.layoutCount))
        columns = std::max(columns, layout.units.count * layout.positions);
    const std::int64_t mostTiles =
        batch.moves.count * CeilDiv<std::int64_t>(columns, batch.threadsPerBeam * (kUnitsPerThread / kBeams));
    const int resident = stages.Gpu()->multiprocessors * BlocksPerMultiprocessor(kIsVectorised);
    batch.splits = static_cast<unsigned>(std::clamp<std::int64_t>(resident / batch.cacheCount, 1, mostTiles));
    Launch<ReorderKernel<kBeams, kIsVectorised>>("BeamSearch: reordering caches",
                                                 {std::int64_t{batch.cacheCount} * batch.splits, kThreads},
                                                 stages.GpuStream(), batch);
}

}  // namespace

void ReorderOnGpu(const core::Stages& stages, const Moves& moves, std::span<const Cache> caches) {
    while (!caches.empty()) {
        CacheBatch batch{};
        batch.moves = moves;
        batch.isFirstLaunch = caches.size() == moves.caches;
        while (!caches.empty() && batch.Add(caches.front())) caches = caches.subspan(1);
        if (std::all_of(batch.layouts, batch.layouts + batch.layoutCount, IsVectorised)) {
            moves.beams <= 4 ? LaunchBatch<4, true>(stages, batch) : LaunchBatch<8, true>(stages, batch);
        } else {
            LaunchBatch<8, false>(stages, batch);
        }
    }
}

}  // namespace kbest::search
