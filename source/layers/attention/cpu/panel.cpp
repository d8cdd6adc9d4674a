#include "layers/attention/cpu/panel.h"

#include "core/float_runs.h"
#include "core/math/integer.h"
#include "core/prefetch.h"

namespace kbest::attention::cpu {
namespace {

// A few rows are bound by memory. Their tiles read a little of each position in turn, which the processor
// does not foresee. So they take few positions at a time, and each asks the cache for the next one's.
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

    void ScoreKeys() const { RunTiles(TileKernelsOf().score, /*readsKeys=*/true); }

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
        RunTiles(TileKernelsOf().mix, /*readsKeys=*/false);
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
    [[nodiscard]] bool IsStreamed() const { return !isPacked_ && rows_ <= kMostStreamingRows; }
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
    template <class Action>
    void ForEachTile(const Action& action) const {
        const int step = IsStreamed() ? kStreamedPositions : kTilePositions;
        for (std::int64_t first = seenByAny_.first; first < seenByAny_.end; first += step) {
            const auto run = [&](int row, int rows, Range positions) {
                positions = positions.Within({first, first + step});
                if (!positions.IsEmpty()) action(row, rows, positions);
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

    // A tile runs once the next is known. After the last of the keys comes the first of the values.
    void RunTiles(void (*kernel)(const Tile&), bool readsKeys) const {
        const bool leadsToValues = readsKeys && IsStreamed();
        Tile tiles[2];
        Tile firstValues;
        Tile* waiting = nullptr;
        const auto runWaiting = [&](const Tile* next) {
            waiting->next = IsStreamed() ? next : nullptr;
            kernel(*waiting);
        };
        ForEachTile([&](int row, int rows, Range positions) {
            Tile& tile = tiles[waiting == &tiles[0] ? 1 : 0];
            FillTile(tile, row, rows, positions, readsKeys);
            if (waiting != nullptr) {
                runWaiting(&tile);
            } else if (leadsToValues) {
                for (int i = 0; i < tile.positionCount; ++i)
                    core::Prefetch(tile.positions[i], 0, keyHeads_.Count() * HeadBytes());
                FillTile(firstValues, row, rows, positions, /*readsKeys=*/false);
            }
            waiting = &tile;
        });
        if (waiting != nullptr) runWaiting(leadsToValues ? &firstValues : nullptr);
    }

    void FillTile(Tile& tile, int row, int rows, Range positions, bool readsKeys) const {
        const auto count = static_cast<int>(positions.Count());
        if (isPacked_) {
            const float* const packed = readsKeys ? room_.packedKeys : room_.packedValues;
            for (int i = 0; i < count; ++i) tile.positions[i] = packed + (positions.first + i) * room_.width;
        } else {
            const Span span = spans_[row];
            const Memory layout = problem_.memory;
            const std::uintptr_t firstHead =
                (readsKeys ? layout.keys : layout.values) + keyHeads_.first * HeadBytes();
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
