// Attention on the host: divides the rows and heads among the threads, and each sequence's rows into panels.
//
// A short sequence or a sentence's beams read the memory where it lies and take all heads together, so that
// they walk it in long runs. A long sequence first packs one head's keys and values, which then stay in the
// cache. Packing also converts float16 and pads an odd head to whole vectors.
#include <algorithm>
#include <atomic>
#include <cstring>

#include "core/float_runs.h"
#include "core/math/integer.h"
#include "core/threads.h"
#include "layers/attention/cpu/panel.h"

namespace kbest::attention {
namespace {

using namespace cpu;

// Pairs of a query's item and a position that are worth waking a thread for: about 10 microseconds.
constexpr std::int64_t kMinThreadWork = 1 << 17;
// From so many rows and positions on, packing costs less than it saves. On Zen 3 with 8 heads of 64, a
// sequence of 30 tokens takes 1.6 times as long if it is packed, and one of 1,024 takes 1.5 times as long if
// it is not.
constexpr std::int64_t kLeastPacked = 128;
// A thread's share of a sequence has up to so many rows, which keeps its packing a small part of its work.
constexpr std::int64_t kUsefulTaskRows = 256;
// A panel takes no more heads than keep its scores within so many floats.
constexpr std::int64_t kCachedScores = 1 << 15;

int ThreadsFor(const Problem& problem, double positions) {
    const double useful = positions * problem.heads * problem.headWidth / core::LeastShare(kMinThreadWork);
    const auto tasks = static_cast<double>(problem.queries.outer) * problem.keyHeads;
    return core::ThreadsFor(static_cast<std::int64_t>(std::min(useful, tasks)));
}

// The sizes that a call's scratch is made for.
struct Plan {
    explicit Plan(const Problem& problem)
        : width(math::RoundUp(problem.headWidth, ChooseKernels().lanes)),
          group(problem.heads / problem.keyHeads),
          mustPack(MemoryType(problem) == X_FLOAT16 || width != problem.headWidth),
          mayPack(mustPack ||
                  (!problem.newKeys.IsPresent() &&
                   std::min<std::int64_t>(problem.queries.outer, problem.longestSpan) >= kLeastPacked)),
          threads(ThreadsFor(problem, static_cast<double>(problem.queries.outer) * problem.longestSpan)),
          // An odd number of cache lines, so that the queries' rows fall into different sets of the cache.
          scoreStride(((math::CeilDiv<std::int64_t>(problem.longestSpan, kMostLanes) + 1) | 1) * kMostLanes),
          panelRows(std::min<std::int64_t>(problem.queries.outer, group > 2 ? kTileQueries : kMostPanelRows)),
          queries(std::clamp(kCachedScores / scoreStride, panelRows * group, panelRows * problem.heads)) {}

    int width;  // of a head, padded to whole vectors
    int group;  // the heads of one key head
    bool mustPack;
    bool mayPack;
    int threads;  // at most
    std::int64_t scoreStride;
    std::int64_t panelRows;
    std::int64_t queries;  // of a panel
};

Room TakeRoom(detail::ScratchLayout& layout, const Problem& problem, const Plan& plan,
              const RelativeTables& relative) {
    const std::int64_t packedItems = plan.mayPack ? std::int64_t{problem.longestSpan} * plan.width : 0;
    return {plan.width,
            plan.scoreStride,
            layout.Take<float>(plan.queries * plan.width),
            layout.Take<float>(plan.queries * plan.scoreStride),
            layout.Take<float>(plan.queries),
            layout.Take<float>(relative.RoomItems()),
            layout.Take<float>(packedItems),
            layout.Take<float>(packedItems)};
}

// No other row reads these: a beam finds its last position in its own cache, and its ancestors' are older.
void StoreNewKeys(const Problem& problem, Range rows, Range keyHeads) {
    const Memory& memory = problem.memory;
    const std::int64_t first = keyHeads.first * problem.headWidth;
    const std::int64_t count = keyHeads.Count() * problem.headWidth;
    const std::size_t itemBytes = UnitSize(MemoryType(problem));
    const auto store = [&](const core::Row& items, std::uintptr_t address) {
        void* const target = reinterpret_cast<void*>(address);
        if (memory.isNarrowed)
            return core::NarrowRun(X_BFLOAT16, items.Address<float>(first), count, target, 1);
        std::memcpy(target, items.Bytes(first), count * itemBytes);
    };
    for (std::int64_t row = rows.first; row < rows.end; ++row) {
        const Span& span = problem.spans[row];
        if (span.count == 0) continue;
        const std::uintptr_t offset = memory.Offset(span, span.count - 1, span.beam) + first * itemBytes;
        store(problem.newKeys(row), memory.keys + offset);
        store(problem.newValues(row), memory.values + offset);
    }
}

// One thread's work.
class Runner {
public:
    Runner(const Problem& problem, const Plan& plan, const RelativeTables& relative, const Room& room)
        : problem_(problem), plan_(plan), relative_(relative), room_(room) {}

    void Run(Range rows, Range keyHeads) const {
        if (problem_.newKeys.IsPresent()) StoreNewKeys(problem_, rows, keyHeads);
        while (!rows.IsEmpty()) {
            Range taken = plan_.mayPack ? LeadingRows(rows, /*readAlike=*/true) : Range{};
            if (plan_.mustPack || taken.Count() >= kLeastPacked) {
                RunPacked(taken, keyHeads);
            } else {
                taken = LeadingRows(rows.Within({0, rows.first + plan_.panelRows}), /*readAlike=*/false);
                RunInPlace(taken, keyHeads);
            }
            rows.first = taken.end;
        }
    }

private:
    // The first row and those after it that belong to its sequence. If they are to `readAlike`, they also
    // find every position in the same place.
    [[nodiscard]] Range LeadingRows(Range rows, bool readAlike) const {
        const Span& leader = problem_.spans[rows.first];
        const Span* const end = std::find_if(&leader + 1, problem_.spans + rows.end, [&](const Span& span) {
            if (span.start != leader.start || span.layerStride != leader.layerStride) return true;
            return readAlike &&
                   (span.ancestry != nullptr || leader.ancestry != nullptr || span.beam != leader.beam);
        });
        return {rows.first, end - problem_.spans};
    }

    void RunInPlace(Range rows, Range keyHeads) const {
        const std::int64_t step = plan_.queries / (rows.Count() * plan_.group);
        for (std::int64_t head = keyHeads.first; head < keyHeads.end; head += step)
            RunPanel(problem_, relative_, room_, rows, keyHeads.Within({head, head + step}), false);
    }

    void RunPacked(Range rows, Range keyHeads) const {
        // The row that sees furthest has all these positions in its span.
        Range positions;
        for (std::int64_t row = rows.first; row < rows.end; ++row)
            positions = positions.With(SeenBy(problem_.spans[row], problem_.window));
        for (std::int64_t head = keyHeads.first; head < keyHeads.end; ++head) {
            Pack(problem_.spans[rows.first], positions, head);
            for (std::int64_t row = rows.first; row < rows.end; row += plan_.panelRows)
                RunPanel(problem_, relative_, room_, rows.Within({row, row + plan_.panelRows}),
                         {head, head + 1}, true);
        }
    }

    void Pack(const Span& span, Range positions, std::int64_t keyHead) const {
        const Memory& memory = problem_.memory;
        const TENSOR_DATA_TYPE type = MemoryType(problem_);
        const int width = problem_.headWidth;
        const auto widen = [&](std::uintptr_t address, float* padded) {
            core::WidenRun(type, reinterpret_cast<const void*>(address), 1, width, padded);
            std::fill(padded + width, padded + plan_.width, 0.0F);
        };
        for (std::int64_t position = positions.first; position < positions.end; ++position) {
            const std::uintptr_t offset =
                memory.Offset(span, static_cast<int>(position), BeamAt(problem_, span, position)) +
                keyHead * width * UnitSize(type);
            widen(memory.keys + offset, room_.packedKeys + position * plan_.width);
            widen(memory.values + offset, room_.packedValues + position * plan_.width);
        }
    }

    const Problem& problem_;
    const Plan& plan_;
    const RelativeTables& relative_;
    Room room_;
};

// The call as a grid of rows by key heads. Sequences differ in length, so each thread takes a few cells.
struct Grid {
    Grid(const Problem& problem, int threads) : rows(problem.queries.outer), keyHeads(problem.keyHeads) {
        const std::int64_t wanted = threads > 1 ? 4 * threads : 1;
        const std::int64_t leastRows =
            problem.newKeys.IsPresent() ? 1 : std::min<std::int64_t>(problem.longestSpan, kUsefulTaskRows);
        cellRows = math::RoundUp(std::max(math::CeilDiv(rows, wanted), leastRows), kTileQueries);
        const std::int64_t bands = math::CeilDiv(rows, cellRows);
        columns = std::min(keyHeads, math::CeilDiv(wanted, bands));
        cells = bands * columns;
    }

    [[nodiscard]] Range RowsOf(std::int64_t cell) const {
        const std::int64_t first = cell / columns * cellRows;
        return {first, std::min(rows, first + cellRows)};
    }
    [[nodiscard]] Range KeyHeadsOf(std::int64_t cell) const {
        return {keyHeads * (cell % columns) / columns, keyHeads * (cell % columns + 1) / columns};
    }

    std::int64_t rows;
    std::int64_t keyHeads;
    std::int64_t cellRows;
    std::int64_t columns;
    std::int64_t cells;
};

void RunOnThreads(const Problem& problem, const Plan& plan, const RelativeTables& relative, std::byte* rooms,
                  std::size_t roomBytes) {
    const std::int64_t rows = problem.queries.outer;
    std::int64_t positions = 0;
    for (std::int64_t row = 0; row < rows; ++row)
        positions += std::max<std::int64_t>(SeenBy(problem.spans[row], problem.window).Count(), 0);
    const int threads = std::min(plan.threads, ThreadsFor(problem, static_cast<double>(positions)));
    const Grid grid(problem, threads);
    std::atomic<std::int64_t> taken = 0;
    core::InParallel(threads, [&](core::Worker worker) {
        detail::ScratchLayout layout(rooms + worker.rank * roomBytes);
        const Runner runner(problem, plan, relative, TakeRoom(layout, problem, plan, relative));
        for (std::int64_t cell = worker.rank; cell < grid.cells; cell = worker.size + taken++)
            runner.Run(grid.RowsOf(cell), grid.KeyHeadsOf(cell));
    });
}

}  // namespace

void RunCpu(core::Stages& stages, const Problem& problem) {
    stages.Briefly([&] {
        const Plan plan(problem);
        RelativeTables relative(stages, problem, plan.width);
        detail::ScratchLayout room;
        TakeRoom(room, problem, plan, relative);
        auto* const rooms =
            stages.NewArray<std::byte>(plan.threads * static_cast<std::int64_t>(room.Bytes()));
        if (!stages.IsRunning()) return;
        relative.Fill();
        RunOnThreads(problem, plan, relative, rooms, room.Bytes());
    });
}

}  // namespace kbest::attention
