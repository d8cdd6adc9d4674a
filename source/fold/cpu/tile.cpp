#include "fold/cpu/tile.h"

namespace kbest::fold::cpu {
namespace {

// Calls move(element, r, i) for each item of a chunk, across the rows first.
template <class T, class Move>
void ForEachStrided(const Table& view, const Chunk& chunk, Move move) {
    // The processor does not prefetch from one page to the next.
    constexpr int kAhead = 16;
    std::array<T*, kMaxGroupRows> starts{};
    for (int r = 0; r < chunk.rows; ++r)
        starts[r] = view[chunk.firstRow + r].template Address<T>(chunk.first);
    const std::int64_t along = view.strides.along;
    const int rows = chunk.rows;
    const int count = chunk.count;
    for (int i = 0; i < count; ++i) {
        if (i + kAhead < count) __builtin_prefetch(starts[rows - 1] + (i + kAhead) * along);
        for (int r = 0; r < rows; ++r) move(starts[r][i * along], r, i);
    }
}

}  // namespace

template <class Wide>
template <class T>
void Tile<Wide>::Gather(const Table& input, const Chunk& chunk) {
    if (input.strides.along != 1)
        return ForEachStrided<T>(input, chunk,
                                 [&](T item, int r, int i) { buffer_[r][i] = ToWide<Wide>(item); });
    for (int r = 0; r < chunk.rows; ++r)
        ConvertItems(input[chunk.firstRow + r].template Address<T>(chunk.first), buffer_[r], chunk.count);
}

template <class Wide>
template <class T>
void Tile<Wide>::Scatter(const Table& output, const Chunk& chunk) {
    if (output.strides.along != 1)
        return ForEachStrided<T>(output, chunk,
                                 [&](T& item, int r, int i) { item = FromWide<T>(buffer_[r][i]); });
    for (int r = 0; r < chunk.rows; ++r)
        ConvertItems(buffer_[r], output[chunk.firstRow + r].template Address<T>(chunk.first), chunk.count);
}

template <class Wide>
void Tile<Wide>::Load(const Table& input, const Chunk& chunk) {
    const bool isDirect = IsDirect(input);
    for (int r = 0; r < chunk.rows; ++r)
        inputs_[r] = isDirect ? input[chunk.firstRow + r].template Address<Wide>(chunk.first) : buffer_[r];
    if (isDirect) return;
    DispatchDataType<InputTypesIn<Wide>>(input.type,
                                         [&]<class T>(std::type_identity<T>) { Gather<T>(input, chunk); });
}

template <class Wide>
void Tile<Wide>::Store(const Table& output, const Chunk& chunk) {
    if (!IsDirect(output))
        DispatchDataType<TypesIn<Wide>>(output.type,
                                        [&]<class T>(std::type_identity<T>) { Scatter<T>(output, chunk); });
}

template class Tile<float>;
template class Tile<double>;
template class Tile<std::int64_t>;

}  // namespace kbest::fold::cpu
