// Reorders caches on the CPU. A thread takes one sentence of one cache, and moves its beams in an order that
// needs no spare copy.
#include <algorithm>
#include <cstring>
#include <vector>

#include "core/threads.h"
#include "decode/beam_search/caches/problem.h"

namespace kbest::search {
namespace {

constexpr std::int64_t kMinThreadBytes = 1 << 20;

class SentenceCache {
public:
    SentenceCache(const Cache& cache, const Moves& moves, std::int64_t group)
        : layout_(cache.layout),
          rows_(cache.data + group * moves.beams * layout_.rowStride),
          beams_(moves.beams),
          moves_(moves.Of(group, layout_.positions)) {}

    // `waiting` has room for a number for each beam: how many others are still to read it.
    void Reorder(int* waiting) const {
        if (moves_.end == 0) return;
        std::fill_n(waiting, beams_, 0);
        for (int beam = 0; beam < beams_; ++beam) ++waiting[moves_.parents[beam]];

        // A beam that nobody reads takes its parent's cache, which may leave that parent free in turn.
        for (int first = 0; first < beams_; ++first) {
            for (int beam = first; waiting[beam] == 0; beam = moves_.parents[beam]) {
                ForEachRun(beam, moves_.parents[beam], moves_.Begin(beam),
                           [](std::byte* own, std::byte* other, std::size_t bytes) {
                               std::memcpy(own, other, bytes);
                           });
                waiting[beam] = kMoved;
                --waiting[moves_.parents[beam]];
            }
        }
        for (int beam = 0; beam < beams_; ++beam) {
            if (waiting[beam] != kMoved) RotateCycle(beam, waiting);
        }
    }

private:
    static constexpr int kMoved = -1;

    // The beams that are left read one another in cycles. Each swap puts one of them right.
    void RotateCycle(int first, int* waiting) const {
        std::int64_t begin = moves_.end;
        for (int beam = first; waiting[beam] != kMoved; beam = moves_.parents[beam]) {
            begin = std::min(begin, moves_.Begin(beam));
            waiting[beam] = kMoved;
        }
        for (int beam = first; moves_.parents[beam] != first; beam = moves_.parents[beam]) {
            ForEachRun(beam, moves_.parents[beam], begin,
                       [](std::byte* own, std::byte* other, std::size_t bytes) {
                           std::swap_ranges(own, own + bytes, other);
                       });
        }
    }

    // Calls move(own, other, bytes) for the contiguous runs of two beams' positions from `begin` on.
    template <class Move>
    void ForEachRun(int beam, int other, std::int64_t begin, const Move& move) const {
        if (begin >= moves_.end) return;
        const detail::Loop::Axis nearest = layout_.units.axes[0];
        const std::int64_t runUnits = nearest.strides.output == layout_.unit ? nearest.size : 1;
        const std::int64_t runBytes = runUnits * layout_.unit;
        const std::int64_t together = layout_.positionStride == runBytes ? moves_.end - begin : 1;
        const std::int64_t distance = (other - beam) * layout_.rowStride;
        for (std::int64_t unit = 0; unit < layout_.units.count; unit += runUnits) {
            std::byte* const start = rows_ + beam * layout_.rowStride + layout_.units.Locate(unit).output;
            for (std::int64_t position = begin; position < moves_.end; position += together) {
                std::byte* const own = start + position * layout_.positionStride;
                move(own, own + distance, static_cast<std::size_t>(runBytes * together));
            }
        }
    }

    const CacheLayout& layout_;
    std::byte* rows_;
    int beams_;
    SentenceMoves moves_;
};

}  // namespace

void ReorderOnCpu(const Moves& moves, std::span<const Cache> caches) {
    const std::int64_t tasks = std::ssize(caches) * moves.count;
    const CacheLayout& first = caches.front().layout;
    const std::int64_t bytes = tasks * moves.beams * first.positions * first.units.count * first.unit;
    const int threads = core::ThreadsFor(std::min(tasks, bytes / kMinThreadBytes));
    // Not from the context's scratch, which is sized for a step. Threads' parts lie a cache line apart.
    const std::int64_t pitch = moves.beams + 16;
    std::vector<int> waiting(threads * pitch);
    core::InParallel(threads, [&](core::Worker worker) {
        // Neighbouring tasks are one sentence's caches, so that every thread gets some of a sentence that
        // moves much.
        for (std::int64_t task = worker.rank; task < tasks; task += worker.size)
            SentenceCache(caches[task % std::ssize(caches)], moves, task / std::ssize(caches))
                .Reorder(&waiting[worker.rank * pitch]);
    });
}

}  // namespace kbest::search
