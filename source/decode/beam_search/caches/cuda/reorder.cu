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

// Such caches have kernels of their own, which count in 32 bits and so divide quickly and need few registers.
bool IsUsual(const CacheLayout& layout) {
    return layout.unit == 16 && layout.units.count * layout.positions < INT_MAX;
}
constexpr int BlocksPerMultiprocessor(bool isUsual) { return isUsual ? 3 : 2; }

// As many caches as a kernel's arguments have room for.
struct Job {
    static constexpr int kCaches = 256;
    static constexpr int kLayouts = 4;

    Moves moves;
    unsigned lanes;   // neighbouring threads, which hold the same beams
    unsigned splits;  // blocks for each cache
    int surveyed;     // sentences at a time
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

// What moves in some sentences: one for each thread, as far as their beams fit. Streaming the caches would
// push all this out of L1.
struct Survey {
    std::int64_t endTiles[kThreads];  // of it and all before it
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
__device__ void MoveTile(const Job& job, const Tile& tile) {
    constexpr int kColumns = kUnitsPerThread / kBeams;
    const CacheLayout& layout = tile.layout;
    const auto near = static_cast<Count>(layout.nearUnits);
    const auto positions = static_cast<Count>(tile.positions);
    const int firstBeam = static_cast<int>(threadIdx.x / job.lanes) * kBeams;

    std::byte* places[kColumns];
    int at[kColumns];
#pragma unroll
    for (int i = 0; i < kColumns; ++i) {
        const Count column =
            static_cast<Count>(tile.firstColumn) + i * job.lanes + (threadIdx.x & (job.lanes - 1));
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
            firstBeam + b < job.moves.beams ? tile.beams[firstBeam + b] : BeamMove{0, INT_MAX};
#pragma unroll
        for (int i = 0; i < kColumns; ++i) {
            if (at[i] < move.begin) continue;
            units[b][i] = *reinterpret_cast<const Unit*>(places[i] + move.parent * layout.rowStride);
            moving |= 1U << (b * kColumns + i);
        }
    }
    if (job.moves.beams > kBeams) __syncthreads();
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
__device__ void MoveTileOfAnyUnit(const Job& job, const Tile& tile) {
    const CacheLayout& layout = tile.layout;
    if (layout.unit == 16) return MoveTile<kBeams, uint4, std::int64_t>(job, tile);
    if (layout.unit == 8) return MoveTile<kBeams, std::uint64_t, std::int64_t>(job, tile);
    if (layout.unit == 4) return MoveTile<kBeams, std::uint32_t, std::int64_t>(job, tile);
    if (layout.unit == 2) return MoveTile<kBeams, std::uint16_t, std::int64_t>(job, tile);
    MoveTile<kBeams, std::uint8_t, std::int64_t>(job, tile);
}

// Of `count` sentences from `first` on. Returns the number of their tiles.
__device__ std::int64_t TakeSurvey(const Job& job, const CacheLayout& layout, std::int64_t first, int count,
                                   int tileShift, Survey& survey) {
    std::int64_t tiles = 0;
    if (threadIdx.x < count) {
        const int beams = job.moves.beams;
        const SentenceMoves moves = job.moves.Of(first + threadIdx.x, layout.positions);
        const int read = moves.parents.data != nullptr ? beams : 0;
        std::int64_t begin = moves.end;
#pragma unroll 4
        for (int beam = 0; beam < read; ++beam) begin = min(begin, moves.Begin(beam));
#pragma unroll 4
        for (int beam = 0; beam < read; ++beam) {
            const auto own = static_cast<int>(min(moves.Begin(beam) - begin, std::int64_t{kLatest}));
            survey.beams[threadIdx.x * beams + beam] = {moves.Parent(beam),
                                                        moves.Parent(beam) == beam ? INT_MAX : own};
        }
        survey.begins[threadIdx.x] = begin;
        survey.ends[threadIdx.x] = moves.end;
        tiles = (layout.units.count * (moves.end - begin) + (1 << tileShift) - 1) >> tileShift;
    }
    const auto scan = BlockExclusiveScan(tiles, SumOp{}, std::int64_t{0}, survey.scan);
    survey.endTiles[threadIdx.x] = scan.before + tiles;
    __syncthreads();
    return scan.total;
}

__device__ int SentenceOf(const Survey& survey, std::int64_t tile) {
    int sentence = 0;
#pragma unroll
    for (int step = kThreads / 2; step > 0; step /= 2)
        sentence += survey.endTiles[sentence + step - 1] <= tile ? step : 0;
    return sentence;
}

template <int kBeams, bool kIsUsual>
__global__ void __launch_bounds__(kThreads, BlocksPerMultiprocessor(kIsUsual))
    ReorderKernel(const __grid_constant__ Job job) {
    __shared__ Survey survey;
    const unsigned cache = blockIdx.x / job.splits;
    const CacheLayout& layout = job.layouts[job.layoutOf[cache]];
    const int tileShift = __ffs(job.lanes * (kUnitsPerThread / kBeams)) - 1;
    WarmArgument(job.moves);
    WarmArgument(layout);
    AwaitEarlierKernels();
    AdmitNextKernel();

    for (std::int64_t first = 0; first < job.moves.count; first += job.surveyed) {
        const auto count = static_cast<int>(min(job.moves.count - first, std::int64_t{job.surveyed}));
        const std::int64_t tiles = TakeSurvey(job, layout, first, count, tileShift, survey);
#pragma unroll 1
        for (std::int64_t tile = blockIdx.x % job.splits; tile < tiles; tile += job.splits) {
            const int i = SentenceOf(survey, tile);
            std::byte* const rows = job.data[cache] + (first + i) * job.moves.beams * layout.rowStride;
            const Tile own{layout, survey.beams + i * job.moves.beams,
                           rows + survey.begins[i] * layout.positionStride, survey.ends[i] - survey.begins[i],
                           (tile - (i > 0 ? survey.endTiles[i - 1] : 0)) << tileShift};
            kIsUsual ? MoveTile<kBeams, uint4, unsigned>(job, own) : MoveTileOfAnyUnit<kBeams>(job, own);
        }
        __syncthreads();  // before the next survey
    }
}

template <int kBeams, bool kIsUsual>
void LaunchJob(const core::Stages& stages, Job& job) {
    job.lanes = std::bit_floor<unsigned>(kThreads / CeilDiv(job.moves.beams, kBeams));
    job.surveyed = std::min(kThreads, kMostBeamsReorderedOnGpu / job.moves.beams);
    std::int64_t columns = 0;
    for (const CacheLayout& layout : std::span(job.layouts, job.layoutCount))
        columns = std::max(columns, layout.units.count * layout.positions);
    const std::int64_t mostTiles =
        job.moves.count * CeilDiv<std::int64_t>(columns, job.lanes * (kUnitsPerThread / kBeams));
    const int resident = stages.Gpu()->multiprocessors * BlocksPerMultiprocessor(kIsUsual);
    job.splits = static_cast<unsigned>(std::clamp<std::int64_t>(resident / job.cacheCount, 1, mostTiles));
    Launch<ReorderKernel<kBeams, kIsUsual>>("BeamSearch: reordering caches",
                                            {std::int64_t{job.cacheCount} * job.splits, kThreads},
                                            stages.GpuStream(), job);
}

}  // namespace

void ReorderOnGpu(const core::Stages& stages, const Moves& moves, std::span<const Cache> caches) {
    while (stages.IsRunning() && !caches.empty()) {
        Job job{};
        job.moves = moves;
        while (!caches.empty() && job.Add(caches.front())) caches = caches.subspan(1);
        if (std::all_of(job.layouts, job.layouts + job.layoutCount, IsUsual)) {
            moves.beams <= 4 ? LaunchJob<4, true>(stages, job) : LaunchJob<8, true>(stages, job);
        } else {
            LaunchJob<8, false>(stages, job);
        }
    }
}

}  // namespace kbest::search
