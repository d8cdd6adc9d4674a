#include "topk/cpu/selector/long_sort.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <numeric>

namespace kbest::select::cpu {
namespace {

const hwy::Sorter& ThreadSorter() {
    // Highway 1.0.3 allocates a small buffer for each Sorter, so a thread keeps its own.
    static thread_local const hwy::Sorter sorter;
    return sorter;
}

}  // namespace

void QuickSort(std::uint32_t* words, std::int64_t count) {
    ThreadSorter()(words, count, hwy::SortAscending());
}
void QuickSort(std::uint64_t* words, std::int64_t count) {
    ThreadSorter()(words, count, hwy::SortAscending());
}

template <class Key>
void SortByCounting(const Candidates<Key> list, Key best, std::int64_t range, Key* work) {
    Key* const positions = work;
    Key* const ends = work + list.count;  // of each key's run, once it is filled
    std::fill_n(ends, range + 1, 0);
    for (std::int64_t i = 0; i < list.count; ++i) ++ends[best - list.keys[i]];
    std::exclusive_scan(ends, ends + range + 1, ends, Key{0});
    for (std::int64_t i = 0; i < list.count; ++i) positions[ends[best - list.keys[i]]++] = list.positions[i];

    std::copy_n(positions, list.count, list.positions);
    for (std::int64_t distance = 0, begin = 0; distance <= range; begin = ends[distance++])
        std::fill(list.keys + begin, list.keys + ends[distance], static_cast<Key>(best - distance));
}

template void SortByCounting(Candidates<std::int32_t> list, std::int32_t best, std::int64_t range,
                             std::int32_t* work);
template void SortByCounting(Candidates<std::int64_t> list, std::int64_t best, std::int64_t range,
                             std::int64_t* work);

}  // namespace kbest::select::cpu
