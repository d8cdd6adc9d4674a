#include "topk/cpu/selector/selector.h"

#include <algorithm>
#include <bit>

#include "core/prefetch.h"
#include "select/paths.h"

namespace kbest::select::cpu {
namespace {

constexpr std::int64_t kMinGroupedItems = 512;
// With fewer groups, a guess at their bound costs more than it saves.
constexpr std::int64_t kMinGuessedGroups = 256;
constexpr std::int64_t kMaxShortRowBytes = 4 * kBytesAhead;

}  // namespace

std::int64_t GroupItems(std::int64_t count, std::int64_t k, int itemSize) {
    if (count < kMinGroupedItems) return 0;
    // Ranking the groups costs count / items, and reading the best again k * items: balance the two.
    // The optimum is flat: on Zen 3, groups of 32, 64 and 128 all take about 12 us for 128 of 128,000 floats.
    const int log2Ratio = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count / k)));
    const std::int64_t items =
        std::clamp(std::int64_t{2} << (log2Ratio / 2), kMinGroupBytes / itemSize, kMaxGroupItems);
    // A third of the groups, at least, must be left out.
    const std::int64_t groups = count / items;
    return groups > MinGroups(itemSize) && 2 * groups >= 3 * k ? items : 0;
}

template <class Key>
void Selector<Key>::Feed(RowState<Key>& row, const std::byte* items, std::int64_t count,
                         std::int64_t origin) const {
    const int size = kernels_.format.size;
    std::int64_t groupItems = sizes_.groups > 0 ? GroupItems(count, sizes_.k, size) : 0;
    if (groupItems == 0) {
        // A list that is still empty can lend its arrays.
        if (row.list.count == 0) row.bound = chooser_.BoundOfItems(items, count, row.list);
        FeedRange(row, items, 0, count, origin);
        return;
    }
    // The widest vectors halve the cost of a second read but not that of a group, so groups double if many
    // remain.
    const bool manyGroups = count / groupItems >= std::max(8 * sizes_.k, 4 * MinGroups(size));
    if (kernels_.vectorBytes == kVectorBytes && manyGroups && groupItems < kMaxGroupItems) groupItems *= 2;
    const std::int64_t chunk = sizes_.groups * groupItems;
    for (std::int64_t begin = 0; begin < count && !row.closed; begin += chunk) {
        CountPath(Path::CpuChunkCarriesBound, begin > 0);
        if (row.list.count > sizes_.k) Tighten(row);
        FeedGroups(row, items + begin * size, std::min(chunk, count - begin), origin + begin, groupItems);
    }
}

// The best k items lie in the best k groups, ranked by maximum and then by position: each of those groups
// holds an item that beats every item of any other group.
template <class Key>
void Selector<Key>::FeedGroups(RowState<Key>& row, const std::byte* items, std::int64_t count,
                               std::int64_t origin, std::int64_t groupItems) const {
    const int size = kernels_.format.size;
    // Groups start on cache lines. The items before the first and after the last are always read.
    const auto gap = static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(items) % kVectorBytes);
    const std::int64_t head = std::min(count, gap / size);
    const std::int64_t groupCount = (count - head) / groupItems;
    if (groupCount < MinGroups(size)) {
        FeedRange(row, items, 0, count, origin);
        return;
    }

    const Groups groups{items + head * size, groupItems, origin + head};
    kernels_.groupMaxima(kernels_.format, groups, groupCount, maxima_);
    if (const std::int64_t bytes = count * size; bytes <= kMaxShortRowBytes)
        core::Prefetch(items, bytes, std::min(bytes, kBytesAhead));
    Candidates<Key> best = ListGroups(groupCount, row.bound);
    if (best.count > sizes_.k) row.bound = chooser_.Shrink(best);

    FeedRange(row, items, 0, head, origin);
    FeedBestGroups(row, groups, best);
    FeedRange(row, items, head + groupCount * groupItems, count, origin);
}

// Scattered winners give about one candidate for each group. Twice as many show that the winners crowd into a
// few groups, so that the bound from the maxima is far too low. A better one then spares most of the others.
template <class Key>
inline void Selector<Key>::FeedBestGroups(RowState<Key>& row, const Groups& groups,
                                          Candidates<Key> best) const {
    for (bool isFirst = true; best.count > 0 && !row.closed; isFirst = false) {
        std::int64_t room = MakeRoom(row, best.count * groups.groupItems);
        if (isFirst) room = std::min(room, 2 * sizes_.k + groups.groupItems);
        const std::int64_t done =
            kernels_.filterGroups(kernels_.format, groups, best, row.bound, room, row.list);
        best = {best.keys + done, best.positions + done, best.count - done};
        CountPath(Path::CpuGroupsResumed, !isFirst && best.count > 0);
        if (isFirst && best.count > 0) RaiseBound(row, groups, best);
    }
}

// The list gives a good bound if the winners crowd the front of the row. If the maxima of the unread groups
// rise, the items at their end give a better one.
template <class Key>
void Selector<Key>::RaiseBound(RowState<Key>& row, const Groups& groups,
                               const Candidates<Key>& unread) const {
    if (row.list.count > sizes_.k) Tighten(row);
    const std::int64_t last = unread.count - 1;
    if (unread.keys[last] < row.bound || unread.keys[last] <= unread.keys[0]) return;

    CountPath(Path::CpuBoundFromEnd);
    const std::int64_t end = (unread.positions[last] + std::int64_t{1}) * groups.groupItems;
    const std::int64_t count = std::min(end - unread.positions[0] * groups.groupItems, chooser_.CrowdItems());
    const std::byte* items = groups.items + (end - count) * kernels_.format.size;
    const Candidates<Key> unused{row.list.keys + row.list.count, row.list.positions + row.list.count};
    row.bound = std::max(row.bound, chooser_.BoundOfItems(items, count, unused));
}

// Lists the groups whose maxima reach the bound, or only those that reach a guessed one, if they are over k.
template <class Key>
inline Candidates<Key> Selector<Key>::ListGroups(std::int64_t count, Key bound) const {
    const auto reaching = [&](Key key) {
        Candidates<Key> list = groupList_;
        kernels_.filterMaxima(ItemFormat{.size = kernels_.format.size}, maxima_, 0, count, 0, key, list);
        return list;
    };
    if (count < std::max(kMinGuessedGroups, 3 * sizes_.k)) return reaching(bound);
    const Key guess = kernels_.guessBound(maxima_, count, sizes_.k);
    if (guess <= bound) return reaching(bound);
    const Candidates<Key> likely = reaching(guess);
    return likely.count > sizes_.k ? likely : reaching(bound);
}

template <class Key>
inline void Selector<Key>::FeedRange(RowState<Key>& row, const std::byte* items, std::int64_t begin,
                                     std::int64_t end, std::int64_t origin) const {
    while (begin < end && !row.closed) {
        const std::int64_t stop = std::min(end, begin + MakeRoom(row, end - begin));
        filter_(kernels_.format, items, begin, stop, origin, row.bound, row.list);
        begin = stop;
    }
}

// Returns the room in the list: all that is wanted, or at least a group's worth.
template <class Key>
inline std::int64_t Selector<Key>::MakeRoom(RowState<Key>& row, std::int64_t wanted) const {
    const std::int64_t room = sizes_.capacity - row.list.count;
    if (room < wanted && room <= (sizes_.capacity - sizes_.k) / 4) {
        CountPath(Path::CpuListFull);
        Tighten(row);
    }
    return sizes_.capacity - row.list.count;
}

template <class Key>
void Selector<Key>::Tighten(RowState<Key>& row) const {
    const Key worst = chooser_.Shrink(row.list);
    if (!usesBound_) return;
    // Later items have greater positions, so they lose a tie. That keeps equal values from flooding the list.
    row.closed = worst == std::numeric_limits<Key>::max();
    CountPath(Path::CpuRowClosed, row.closed);
    if (!row.closed) row.bound = std::max<Key>(row.bound, worst + 1);
}

template class Selector<std::int32_t>;
template class Selector<std::int64_t>;

}  // namespace kbest::select::cpu
