// The vector kernels of CPU selection, as tables of functions for the best instruction set at hand.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <tuple>

#include "core/math/integer.h"
#include "topk/cpu/selector/item_format.h"

namespace kbest::select::cpu {

// The widest vector. Lists, maxima and tiles have this much room past their end, which kernels read and
// write.
constexpr std::int64_t kVectorBytes = 64;
// The most candidates that are sorted by comparing all pairs, and by a network.
constexpr std::int64_t kMaxRanked = 32;
constexpr std::int64_t kMaxNetworkWords = 4096;
constexpr std::int64_t kMinGroupBytes = 2 * kVectorBytes;
constexpr std::int64_t kMaxGroupItems = 256;
// Hardware prefetchers rest while a short row's winners are chosen, so its first pass asks for the rows after
// it.
constexpr std::int64_t kBytesAhead = 4096;
// The shortest run of keys whose values a kernel writes: those in the widest vector.
constexpr std::int64_t kMinRun = kVectorBytes / 4;
// The rows in a tile of short rows.
constexpr std::int64_t kLaneRows = 64;

// The fewest groups whose maxima can be taken.
constexpr std::int64_t MinGroups(std::int64_t itemSize) { return 16 / itemSize; }

// The work area for lists of up to `count` candidates: two arrays of keys, or three tables of a network.
// Those are its words, their transpose, and a copy of keys that are fetched in the words' order.
constexpr std::int64_t WorkBytes(std::int64_t count, std::int64_t keySize) {
    const std::int64_t table =
        math::CeilPowerOfTwo(std::min(count, kMaxNetworkWords)) * std::int64_t{sizeof(std::uint64_t)};
    return std::max(2 * count * keySize, 3 * table) + 2 * kVectorBytes;
}

// Up to kLaneRows rows, of up to 65,536 items. Item i of row r is items[i * along + r * across].
struct LaneRows {
    const std::byte* items;
    std::int64_t along;
    std::int64_t across;
    std::int64_t n;
    std::int64_t count;
};

// The items of each row in a lane that are read at once.
constexpr std::int64_t LaneStrip(std::int64_t k) {
    return std::max<std::int64_t>(64, math::CeilPowerOfTwo(k));
}

// A strip of all rows, its words for one vector of them, and the best words of all.
constexpr std::int64_t LaneWorkBytes(std::int64_t k, std::int64_t itemSize) {
    return LaneStrip(k) * (kLaneRows * itemSize + kVectorBytes) + math::CeilPowerOfTwo(k) * kLaneRows * 8;
}

// Contiguous items, cut into groups of equal length.
struct Groups {
    const std::byte* items;
    std::int64_t groupItems;  // a power of two, from kMinGroupBytes to kMaxGroupItems
    std::int64_t origin;      // the first item's position
};

// Keys with their positions in a row. Equal keys always stand in the order of their positions.
template <class Key>
struct Candidates {
    Key* keys = nullptr;
    Key* positions = nullptr;
    std::int64_t count = 0;
};

// The arrays of `to` are those of `from`, or lie apart from them.
template <class Key>
void CopyList(const Candidates<Key>& from, const Candidates<Key>& to) {
    if (from.keys == to.keys) return;
    std::copy_n(from.keys, from.count, to.keys);
    std::copy_n(from.positions, from.count, to.positions);
}

constexpr std::int64_t kAllTies = -1;

// The best k are the keys above `key`, and the first `ties` that equal it, which may be kAllTies.
template <class Key>
struct Cut {
    Key key;
    std::int64_t ties;
};

// Those that take items read nothing outside them. Those that cut a list keep its order.
template <class Key>
struct Kernels {
    // Appends the items of [begin, end) whose key is at least `bound`. Item i gets position `origin` + i.
    using Filter = void (*)(const ItemFormat& format, const std::byte* items, std::int64_t begin,
                            std::int64_t end, std::int64_t origin, Key bound, Candidates<Key>& out);

    // Deals the items in turn to out.count sets, which fill whole vectors, and writes each set's greatest
    // key. It may leave out a last part of a vector, and spoils the positions.
    using SetMaxima = void (*)(const ItemFormat& format, const std::byte* items, std::int64_t count,
                               const Candidates<Key>& out);
    // Copies item i of row r from items[i * along + r * across] to tile[r * pitch + i].
    using Gather = void (*)(const std::byte* items, std::int64_t along, std::int64_t across,
                            std::int64_t count, std::int64_t rows, std::byte* tile, std::int64_t pitch);

    ItemFormat format;
    std::int64_t vectorBytes;
    Filter filter;
    Filter filterBest;    // appends only the best of them
    Filter filterMaxima;  // reads what groupMaxima wrote
    // Writes each group's greatest key as an integer of the items' width.
    void (*groupMaxima)(const ItemFormat& format, const Groups& groups, std::int64_t count,
                        std::byte* maxima);
    SetMaxima setMaxima;
    // From a sample of the maxima: a key that k of them are likely to reach, but not many more.
    Key (*guessBound)(const std::byte* maxima, std::int64_t count, std::int64_t k);
    // Filters the chosen groups, given by maximum and number, while a whole group is sure to fit in `room`.
    // Returns how many it has done.
    std::int64_t (*filterGroups)(const ItemFormat& format, const Groups& groups,
                                 const Candidates<Key>& chosen, Key bound, std::int64_t room,
                                 Candidates<Key>& out);
    // Writes the best out.count of each row, sorted. Winner i of row r is entry i * kLaneRows + r. `work` has
    // LaneWorkBytes.
    void (*selectInLanes)(const ItemFormat& format, const LaneRows& rows, std::byte* work,
                          const Candidates<Key>& out);
    Gather gatherTile;
    Gather gatherKeys;  // the same for an array of keys or of positions
    // Writes the values of at least kMinRun keys. Fails if one stands for several values, as a zero's or a
    // NaN's does.
    bool (*writeValues)(const ItemFormat& format, const Key* keys, std::int64_t count, std::byte* values);

    SetMaxima keySetMaxima;  // reads keys, in the plain format of their width
    // The k-th greatest of up to `fewKeys`, in one go.
    std::int64_t fewKeys;
    Key (*kthOfFew)(const Key* keys, std::int64_t count, std::int64_t k);
    // The cut for the best k, by partitions around sampled pivots. Fails if the pivots stay poor.
    bool (*findCut)(const Key* keys, std::int64_t count, std::int64_t k, Key* work, Cut<Key>& cut);
    void (*applyCut)(Candidates<Key>& list, Cut<Key> cut);
    // The best k, or all if there are fewer, best first. They lie in the list's arrays or in the work area.
    Candidates<Key> (*sort)(Candidates<Key> list, std::int64_t k, Key* work);
};

// Key is int64_t for 8-byte items, else int32_t.
template <class Key>
using KernelMaker = Kernels<Key> (*)(const ItemFormat& format);
using KernelMakers = std::tuple<KernelMaker<std::int32_t>, KernelMaker<std::int64_t>>;
KernelMakers ChooseMakers();

template <class Key>
Kernels<Key> ChooseKernels(const ItemFormat& format) {
    return std::get<KernelMaker<Key>>(ChooseMakers())(format);
}

// The width of the vectors at hand.
inline std::int64_t VectorBytes() { return ChooseKernels<std::int32_t>({}).vectorBytes; }

}  // namespace kbest::select::cpu
