// The sorts for lists that are too long for a network.
#pragma once

#include <cstdint>

#include "topk/cpu/selector/kernels.h"

namespace kbest::select::cpu {

// Highway's VQSort, least first.
void QuickSort(std::uint32_t* words, std::int64_t count);
void QuickSort(std::uint64_t* words, std::int64_t count);

// In place, best first. No key is more than `range` below `best`, and the list is longer than that.
template <class Key>
void SortByCounting(Candidates<Key> list, Key best, std::int64_t range, Key* work);

}  // namespace kbest::select::cpu
