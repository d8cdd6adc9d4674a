// The vector kernels of CPU selection, as tables of functions for the best instruction set at hand.
#pragma once

#include <cstddef>
#include <cstdint>
#include <tuple>

#include "topk/cpu/selector/item_format.h"

namespace kbest::select::cpu {

// The widest vector. Every scratch array has this much room past its last item, which kernels read and write.
constexpr std::int64_t kVectorBytes = 64;
// The most keys whose k-th is found by comparing all pairs.
constexpr std::int64_t kMaxPairwiseCut = 64;
// The most candidates that `rank` takes; VQSort sorts more.
constexpr std::int64_t kMaxRanked = 256;
constexpr std::int64_t kMinGroupBytes = 2 * kVectorBytes;
constexpr std::int64_t kMaxGroupItems = 256;
// The rows in a tile of tiny rows.
constexpr std::int64_t kLaneRows = 64;

// The fewest groups whose maxima can be taken.
constexpr std::int64_t MinGroups(std::int64_t itemSize) { return 16 / itemSize; }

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

constexpr std::int64_t kAllTies = -1;

// The best k are the keys above `key`, and the first `ties` that equal it, which may be kAllTies.
template <class Key>
struct Cut {
    Key key;
    std::int64_t ties;
};

// Those that take items read nothing outside them. Those that take candidates keep their order.
template <class Key>
struct Kernels {
    // Appends the items of [begin, end) whose key is at least `bound`. Item i gets position `origin` + i.
    using Filter = void (*)(const ItemFormat& format, const std::byte* items, std::int64_t begin,
                            std::int64_t end, std::int64_t origin, Key bound, Candidates<Key>& out);

    ItemFormat format;
    std::int64_t vectorBytes;
    Filter filter;
    Filter filterBest;    // appends only the best of them
    Filter filterMaxima;  // reads what groupMaxima wrote
    // Writes each group's greatest key as an integer of the items' width.
    void (*groupMaxima)(const ItemFormat& format, const Groups& groups, std::int64_t count,
                        std::byte* maxima);
    // From a sample of the maxima: a key that k of them are likely to reach, but not many more.
    Key (*guessBound)(const std::byte* maxima, std::int64_t count, std::int64_t k);
    // Filters the chosen groups, given by maximum and number, while a whole group is sure to fit in `room`.
    // Returns how many it has done.
    std::int64_t (*filterGroups)(const ItemFormat& format, const Groups& groups,
                                 const Candidates<Key>& chosen, Key bound, std::int64_t room,
                                 Candidates<Key>& out);
    // Item i of row r is tile[i * kLaneRows + r], and its winners come out sorted in the same arrangement.
    void (*selectInLanes)(const ItemFormat& format, const std::byte* tile, std::int64_t rows, std::int64_t n,
                          std::int64_t k, const Candidates<Key>& out);
    // Copies item i of row r from items[i * along + r * across] to tile[r * pitch + i].
    void (*gatherTile)(const std::byte* items, std::int64_t along, std::int64_t across, std::int64_t count,
                       std::int64_t rows, std::byte* tile, std::int64_t pitch);

    // The cut for the best k, by partitions around sampled pivots. Fails if the pivots stay poor.
    bool (*findCut)(const Key* keys, std::int64_t count, std::int64_t k, Key* work, Cut<Key>& cut);
    void (*applyCut)(Candidates<Key>& list, Cut<Key> cut);
    // Drops most of the keys that are not among the best k. Needs 2k <= kMaxPairwiseCut, and 3k + 16 keys.
    void (*thin)(Candidates<Key>& list, std::int64_t k);
    // Sorts into `out`, best first.
    void (*rank)(const Candidates<Key>& list, Candidates<Key>& out);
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

}  // namespace kbest::select::cpu
