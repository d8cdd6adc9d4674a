// One chunk of each row of a group, as contiguous wide items.
#pragma once

#include <kbest/dtype_traits.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/float_runs.h"
#include "fold/cpu/plan.h"

namespace kbest::fold::cpu {

// Converts contiguous items to their wide type, or back.
template <class From, class To>
void ConvertItems(const From* from, To* to, int count) {
    if constexpr (std::is_class_v<From> || std::is_class_v<To>) {
        core::ConvertRun(from, to, count);
    } else {
        std::transform(from, from + count, to, FromWide<To, From>);
    }
}

// Items [first, first + count) of rows [firstRow, firstRow + rows).
struct Chunk {
    std::int64_t firstRow;
    int rows;
    std::int64_t first;
    int count;
};

// Rows that are contiguous and wide already are used where they lie, and others go through a buffer.
template <class Wide>
class Tile {
public:
    void Load(const Table& input, const Chunk& chunk);
    [[nodiscard]] const Wide* Input(int r) const { return inputs_[r]; }

    // Room for a row's items, which may be Input(r) itself.
    Wide* Buffer(int r) { return buffer_[r]; }

    // Where to put a row's results before Store.
    Wide* Output(const Table& output, const Chunk& chunk, int r) {
        return IsDirect(output) ? output[chunk.firstRow + r].template Address<Wide>(chunk.first) : buffer_[r];
    }
    void Store(const Table& output, const Chunk& chunk);

private:
    static bool IsDirect(const Table& view) {
        return view.strides.along == 1 && view.type == DataTypeOf<Wide>();
    }

    template <class T>
    void Gather(const Table& input, const Chunk& chunk);
    template <class T>
    void Scatter(const Table& output, const Chunk& chunk);

    // A cache line of padding keeps a column's items out of one cache set.
    alignas(64) Wide buffer_[kMaxGroupRows][kChunkItems + 64 / sizeof(Wide)];
    std::array<const Wide*, kMaxGroupRows> inputs_;
};

// Loads each chunk of a segment in turn, and calls visit(tile, chunk).
template <class Wide, class Visit>
void ForEachChunk(const Plan& plan, const Table& input, std::int64_t group, std::int64_t segment,
                  Visit visit) {
    Tile<Wide> tile;
    const std::int64_t end = std::min(plan.n, (segment + 1) * kSegmentItems);
    for (std::int64_t first = segment * kSegmentItems; first < end; first += kChunkItems) {
        const Chunk chunk{group * plan.groupRows, plan.RowsOf(group), first,
                          static_cast<int>(std::min<std::int64_t>(kChunkItems, end - first))};
        tile.Load(input, chunk);
        visit(tile, chunk);
    }
}

}  // namespace kbest::fold::cpu
