#include "layers/attention/cpu/panel.h"

#include "core/float_runs.h"
#include "core/math/integer.h"
#include "core/prefetch.h"

namespace kbest::attention::cpu {
namespace {

// A few rows are bound by memory. Their tiles read a little of each position in turn, which the processor
// does not foresee. So they take few positions at a time, and ask for those in whole runs first.
constexpr int kMostStreamingRows = 8;
constexpr int kStreamedPositions = 16;

// Queries lie in the room as [key head][row][head of that key head], so that those which share keys are
// neighbours.
class Panel {
public:
    Panel(const Problem& problem, const Room& room, Range rows, Range keyHeads, bool isPacked)
        : problem_(problem),
          room_(room),
          spans_(problem.spans + rows.first),
          firstRow_(rows.first),
          rows_(static_cast<int>(rows.Count())),
          keyHeads_(keyHeads),
          group_(problem.heads / problem.keyHeads),
          isPacked_(isPacked),
          isNarrow_(!isPacked && MemoryType(problem) == X_BFLOAT16) {
        for (int row = 0; row < rows_; ++row) {
            seen_[row] = SeenBy(spans_[row], problem.window);
            seenByAny_ = seenByAny_.With(seen_[row]);
        }
        for (int row = 0; row < rows_; row += kTileQueries) shared_[row / kTileQueries] = FindShared(row);
    }

    void LoadQueries() const {
        const int width = problem_.headWidth;
        ForEachQuery([&](int row, int head, std::int64_t query) {
            const core::Row items = problem_.queries(firstRow_ + row);
            float* const vector = VectorOf(query);
            if (items.type != X_FLOAT)
                core::WidenRun(items.type, items.Bytes(head * width), 1, width, vector);
            kernels_.scale(items.type == X_FLOAT ? items.Address<float>(head * width) : vector, width,
                           problem_.scale, vector);
            std::fill(vector + width, vector + room_.width, 0.0F);
        });
    }

    void ScoreKeys() const { RunTiles(TileKernelsOf().score, problem_.memory.keys, room_.packedKeys); }

    // In two passes, so that the processor can work on the next query while it waits for this one's maximum.
    void WeighScores(const RelativeTables& relative) const {
        ForEachQuery([&](int row, int head, std::int64_t query) {
            if (seen_[row].IsEmpty()) return;
            const auto count = static_cast<int>(seen_[row].Count());
            const std::int64_t distance = seen_[row].first - spans_[row].position;
            const Terms terms =
                relative.TermsOf(kernels_, head, VectorOf(query), distance, count, room_.terms);
            room_.totals[query] =
                kernels_.addTerms(ScoresOf(query, seen_[row].first), count, terms, distance);
        });
        ForEachQuery([&](int row, int /*head*/, std::int64_t query) {
            const auto count = static_cast<int>(seen_[row].Count());
            float& total = room_.totals[query];
            total = count > 0 ? kernels_.weigh(ScoresOf(query, seen_[row].first), count, total) : 1;
        });
    }

    void MixValues() const {
        std::fill(room_.vectors, VectorOf(keyHeads_.Count() * rows_ * group_), 0.0F);
        RunTiles(TileKernelsOf().mix, problem_.memory.values, room_.packedValues);
    }

    void StoreOutputs() const {
        const int width = problem_.headWidth;
        ForEachQuery([&](int row, int head, std::int64_t query) {
            const core::Row items = problem_.output(firstRow_ + row);
            float* const vector = VectorOf(query);
            kernels_.scale(vector, width, 1 / room_.totals[query],
                           items.type == X_FLOAT ? items.Address<float>(head * width) : vector);
            if (items.type != X_FLOAT)
                core::NarrowRun(items.type, vector, width, items.Bytes(head * width), 1);
        });
    }

private:
    [[nodiscard]] const TileKernels& TileKernelsOf() const {
        return isNarrow_ ? kernels_.onBFloat16s : kernels_.onFloats;
    }
    [[nodiscard]] std::int64_t HeadBytes() const {
        return room_.width * (isNarrow_ ? sizeof(BFloat16) : sizeof(float));
    }
    [[nodiscard]] float* VectorOf(std::int64_t query) const { return room_.vectors + query * room_.width; }
    [[nodiscard]] float* ScoresOf(std::int64_t query, std::int64_t position) const {
        return room_.scores + query * room_.scoreStride + position;
    }
    [[nodiscard]] int BlockEnd(int row) const { return std::min(row + kTileQueries, rows_); }

    template <class Action>
    void ForEachQuery(const Action& action) const {
        std::int64_t query = 0;
        for (auto keyHead = static_cast<int>(keyHeads_.first); keyHead < keyHeads_.end; ++keyHead) {
            for (int row = 0; row < rows_; ++row) {
                for (int i = 0; i < group_; ++i) action(row, keyHead * group_ + i, query++);
            }
        }
    }

    // The positions that a block of rows can take together: all of them see each, and find it in one place.
    // Beams share their ancestors up to the step at which they parted.
    [[nodiscard]] Range FindShared(int first) const {
        Range shared = seen_[first];
        for (int row = first + 1; row < BlockEnd(first); ++row) shared = shared.Within(seen_[row]);
        const Span& leader = spans_[first];
        for (int row = first + 1; row < BlockEnd(first); ++row) {
            const Span& span = spans_[row];
            if (leader.ancestry == nullptr && span.ancestry == nullptr && leader.beam == span.beam) continue;
            std::int64_t end = shared.first;
            while (end < shared.end && BeamAt(problem_, span, end) == BeamAt(problem_, leader, end)) ++end;
            shared.end = end;
        }
        return shared.IsEmpty() ? Range{} : shared;
    }

    // Each row meets its positions in rising order: alone, then with its block, and then alone again.
    void RunTiles(void (*kernel)(const Tile&), std::uintptr_t memory, const float* packed) const {
        const bool isStreamed = !isPacked_ && rows_ <= kMostStreamingRows;
        const int step = isStreamed ? kStreamedPositions : kTilePositions;
        for (std::int64_t first = seenByAny_.first; first < seenByAny_.end; first += step) {
            const auto run = [&](int row, int rows, Range positions) {
                positions = positions.Within({first, first + step});
                if (positions.IsEmpty()) return;
                const Tile tile = MakeTile(row, rows, positions, memory, packed);
                if (isStreamed && memory == problem_.memory.keys) Prefetch(tile);
                kernel(tile);
            };
            for (int block = 0; block < rows_; block += kTileQueries) {
                const Range shared = shared_[block / kTileQueries];
                const int end = BlockEnd(block);
                for (int row = block; row < end; ++row) run(row, 1, seen_[row].Within({0, shared.first}));
                run(block, end - block, shared);
                for (int row = block; row < end; ++row)
                    run(row, 1, seen_[row].Within({shared.end, seenByAny_.end}));
            }
        }
    }

    // Asks the level 2 cache for a tile's keys, and for their values.
    [[gnu::always_inline]] void Prefetch(const Tile& keys) const {
        const std::int64_t bytes = keyHeads_.Count() * HeadBytes();
        for (int i = 0; i < keys.positionCount; ++i) {
            core::Prefetch(keys.positions[i], 0, bytes);
            core::Prefetch(keys.positions[i],
                           static_cast<std::int64_t>(problem_.memory.values - problem_.memory.keys), bytes);
        }
    }

    [[nodiscard]] Tile MakeTile(int row, int rows, Range positions, std::uintptr_t memory,
                                const float* packed) const {
        Tile tile;
        const auto count = static_cast<int>(positions.Count());
        if (isPacked_) {
            for (int i = 0; i < count; ++i) tile.positions[i] = packed + (positions.first + i) * room_.width;
        } else {
            const Span span = spans_[row];
            const Memory layout = problem_.memory;
            const std::uintptr_t firstHead = memory + keyHeads_.first * HeadBytes();
            for (int i = 0; i < count; ++i) {
                const int position = static_cast<int>(positions.first) + i;
                tile.positions[i] = reinterpret_cast<const void*>(
                    firstHead + layout.Offset(span, position, BeamAt(problem_, span, position)));
            }
        }
        std::fill(tile.positions + count, tile.positions + math::RoundUp(count, kMostLanes),
                  tile.positions[count - 1]);
        tile.positionCount = count;
        tile.width = room_.width;
        tile.keyHeads = static_cast<int>(keyHeads_.Count());
        tile.queries = rows * group_;
        tile.headQueries = rows_ * group_;
        tile.vectors = VectorOf(row * group_);
        tile.scores = ScoresOf(row * group_, positions.first);
        tile.scoreStride = room_.scoreStride;
        return tile;
    }

    const Kernels& kernels_ = ChooseKernels();
    const Problem& problem_;
    Room room_;
    const Span* spans_;
    std::int64_t firstRow_;
    int rows_;
    Range keyHeads_;
    int group_;  // the heads of one key head
    bool isPacked_;
    bool isNarrow_;  // whether the tiles read bfloat16
    Range seen_[kMostPanelRows];
    Range seenByAny_;
    Range shared_[kMostPanelRows / kTileQueries];
};

}  // namespace

void RunPanel(const Problem& problem, const RelativeTables& relative, const Room& room, Range rows,
              Range keyHeads, bool isPacked) {
    const Panel panel(problem, room, rows, keyHeads, isPacked);
    panel.LoadQueries();
    panel.ScoreKeys();
    panel.WeighScores(relative);
    panel.MixValues();
    panel.StoreOutputs();
}

}  // namespace kbest::attention::cpu
