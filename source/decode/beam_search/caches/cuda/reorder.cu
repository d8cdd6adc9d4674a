// The kernel that reorders caches in place. A column is one unit at one position, in all beams of a sentence.
// One block holds all of a column, and reads it before it writes, so no spare copy is needed.
#include <kbest/block/warp.cuh>
#include <kbest/launch.cuh>

#include <algorithm>
#include <bit>

#include "core/math/integer.h"
#include "decode/beam_search/caches/problem.h"

namespace kbest::search {
namespace {

using math::CeilDiv;

constexpr int kBeams = 4;    // for each thread
constexpr int kColumns = 2;  // likewise, at once
constexpr int kUsualThreads = 256;
constexpr int kMaxThreads = kMostBeamsReorderedOnGpu / kBeams;
// The host does not know how much moves. More blocks share it out more evenly, but each must first find out
// whether it has any work.
constexpr int kBlocksPerMultiprocessor = 16;

// As many caches as a kernel's arguments have room for.
struct Job {
    static constexpr int kCaches = 256;
    static constexpr int kLayouts = 4;

    Moves moves;
    unsigned lanes;   // neighbouring threads, which hold the same beams
    unsigned splits;  // blocks for each sentence of each cache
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

// A thread's beams.
struct Beams {
    int first;
    int toParent[kBeams];  // in rows
    int begin[kBeams];     // in positions after the sentence's first that moves
};

// A block's part of one sentence of one cache.
struct Part {
    const CacheLayout& layout;
    std::byte* start;  // of beam 0, at the first position that moves
    std::int64_t positions;
    unsigned split;
};

template <class Unit, class Count>
__device__ void MoveColumns(const Job& job, const Part& part, const Beams& beams) {
    const CacheLayout& layout = part.layout;
    const auto near = static_cast<Count>(layout.nearUnits);
    const auto positions = static_cast<Count>(part.positions);
    const Count columns = static_cast<Count>(layout.units.count) * positions;
    const unsigned tile = job.lanes * kColumns;
#pragma unroll 1
    for (Count first = Count{part.split} * tile; first < columns; first += Count{job.splits} * tile) {
        std::byte* places[kColumns];
        int at[kColumns];
        Unit units[kColumns][kBeams];
#pragma unroll
        for (int i = 0; i < kColumns; ++i) {
            // Columns are numbered in the order of their addresses.
            const Count column = first + i * job.lanes + threadIdx.x % job.lanes;
            const Count position = column / near % positions;
            const Count unit = column / near / positions * near + column % near;
            at[i] = column < columns ? static_cast<int>(min(position, Count{INT_MAX - 1})) : -1;
            places[i] = part.start + beams.first * layout.rowStride +
                        static_cast<std::int64_t>(position) * layout.positionStride +
                        layout.units.Locate(unit).output;
#pragma unroll
            for (int b = 0; b < kBeams; ++b) {
                if (at[i] >= beams.begin[b])
                    units[i][b] = *reinterpret_cast<const Unit*>(places[i] +
                                                                 (b + beams.toParent[b]) * layout.rowStride);
            }
        }
        if (job.moves.beams > kBeams) __syncthreads();
#pragma unroll
        for (int i = 0; i < kColumns; ++i) {
#pragma unroll
            for (int b = 0; b < kBeams; ++b) {
                if (at[i] >= beams.begin[b])
                    *reinterpret_cast<Unit*>(places[i] + b * layout.rowStride) = units[i][b];
            }
        }
    }
}

__global__ void __launch_bounds__(kMaxThreads) ReorderKernel(const __grid_constant__ Job job) {
    const unsigned cache = blockIdx.x % job.cacheCount;
    const unsigned group = blockIdx.x / job.cacheCount % static_cast<unsigned>(job.moves.count);
    const unsigned split = blockIdx.x / job.cacheCount / static_cast<unsigned>(job.moves.count);
    const CacheLayout& layout = job.layouts[job.layoutOf[cache]];
    std::byte* const rows = job.data[cache] + std::int64_t{group} * job.moves.beams * layout.rowStride;
    AwaitEarlierKernels();
    AdmitNextKernel();

    // Find the positions that move.
    const SentenceMoves moves = job.moves.Of(group, layout.positions);
    if (moves.parents.data == nullptr) return;
    std::int64_t begin = moves.end;
#pragma unroll 4
    for (int beam = 0; beam < job.moves.beams; ++beam) begin = min(begin, moves.Begin(beam));
    if (begin >= moves.end) return;

    // A beam that starts over 2^31 positions later just moves some that are equal.
    Beams beams{static_cast<int>(threadIdx.x / job.lanes * kBeams), {}, {}};
#pragma unroll
    for (int b = 0; b < kBeams; ++b) {
        const int beam = beams.first + b;
        beams.toParent[b] = beam < job.moves.beams ? moves.Parent(beam) - beam : 0;
        beams.begin[b] = beams.toParent[b] != 0
                             ? static_cast<int>(min(moves.Begin(beam) - begin, std::int64_t{INT_MAX - 1}))
                             : INT_MAX;
    }

    const Part part{layout, rows + begin * layout.positionStride, moves.end - begin, split};
    // The usual case counts in 32 bits, whose divisions are far quicker.
    if (layout.unit == 16 && layout.units.count * part.positions < INT_MAX)
        return MoveColumns<uint4, unsigned>(job, part, beams);
    if (layout.unit == 16) return MoveColumns<uint4, std::int64_t>(job, part, beams);
    if (layout.unit == 8) return MoveColumns<std::uint64_t, std::int64_t>(job, part, beams);
    if (layout.unit == 4) return MoveColumns<std::uint32_t, std::int64_t>(job, part, beams);
    if (layout.unit == 2) return MoveColumns<std::uint16_t, std::int64_t>(job, part, beams);
    MoveColumns<std::uint8_t, std::int64_t>(job, part, beams);
}

void LaunchJob(const core::Stages& stages, Job& job) {
    const int groups = CeilDiv(job.moves.beams, kBeams);
    job.lanes =
        std::bit_floor<unsigned>(std::max(kUsualThreads / groups, std::min(kMaxThreads / groups, kWarpSize)));
    std::int64_t columns = 0;
    for (const CacheLayout& layout : std::span(job.layouts, job.layoutCount))
        columns = std::max(columns, layout.units.count * layout.positions);
    const std::int64_t pairs = job.cacheCount * job.moves.count;
    const std::int64_t wanted =
        CeilDiv<std::int64_t>(stages.Gpu()->multiprocessors * kBlocksPerMultiprocessor, pairs);
    job.splits =
        static_cast<unsigned>(std::min(wanted, CeilDiv<std::int64_t>(columns, job.lanes * kColumns)));
    Launch<ReorderKernel>("BeamSearch: reordering caches",
                          {pairs * job.splits, static_cast<int>(groups * job.lanes)}, stages.GpuStream(),
                          job);
}

}  // namespace

void ReorderOnGpu(const core::Stages& stages, const Moves& moves, std::span<const Cache> caches) {
    while (stages.IsRunning() && !caches.empty()) {
        Job job{};
        job.moves = moves;
        while (!caches.empty() && job.Add(caches.front())) caches = caches.subspan(1);
        LaunchJob(stages, job);
    }
}

}  // namespace kbest::search
