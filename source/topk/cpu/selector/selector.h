// Streams a row's items past a bound, and keeps the candidates for its best k.
#pragma once

#include <kbest/topk_algorithm.h>

#include <cstddef>
#include <cstdint>
#include <limits>

#include "topk/cpu/selector/candidates.h"
#include "topk/cpu/selector/kernels.h"

namespace kbest::select::cpu {

// The items in each group when `count` items are searched by their groups' maxima, or 0 if that does not pay.
std::int64_t GroupItems(std::int64_t count, std::int64_t k, int itemSize);

// What is known of one row so far.
template <class Key>
struct RowState {
    Candidates<Key> list;
    Key bound = std::numeric_limits<Key>::min();  // later items below it cannot win
    bool closed = false;                          // no later item can win
};

struct SelectorSizes {
    std::int64_t k = 0;
    std::int64_t capacity = 0;  // of a row's list: room for all its items, or for both 4k and 2,048
    std::int64_t groups = 0;    // the most groups examined at once; 0 never to use groups
};

template <class Key>
class Selector {
public:
    // `groupList` and `maxima` each hold sizes.groups entries. `work` is as for Chooser.
    Selector(const Kernels<Key>& kernels, TopKAlgorithm family, const SelectorSizes& sizes,
             Candidates<Key> groupList, std::byte* maxima, Key* work)
        : kernels_(kernels),
          chooser_(kernels, family, sizes.k, work),
          sizes_(sizes),
          filter_(family == TopKAlgorithm::Heap && sizes.k == 1 ? kernels.filterBest : kernels.filter),
          usesBound_(family != TopKAlgorithm::Sort),
          groupList_(groupList),
          maxima_(maxima) {}

    // Takes in contiguous items whose positions start at `origin`, which is past all that the row has seen.
    void Feed(RowState<Key>& row, const std::byte* items, std::int64_t count, std::int64_t origin) const;

    Candidates<Key> Finish(Candidates<Key> list, bool sorted) const { return chooser_.Finish(list, sorted); }

private:
    void FeedGroups(RowState<Key>& row, const std::byte* items, std::int64_t count, std::int64_t origin,
                    std::int64_t groupItems) const;
    void FeedBestGroups(RowState<Key>& row, const Groups& groups, Candidates<Key> best) const;
    void RaiseBound(RowState<Key>& row, const Groups& groups, const Candidates<Key>& unread) const;
    Candidates<Key> ListGroups(std::int64_t count, Key bound) const;
    void FeedRange(RowState<Key>& row, const std::byte* items, std::int64_t begin, std::int64_t end,
                   std::int64_t origin) const;
    std::int64_t MakeRoom(RowState<Key>& row, std::int64_t wanted) const;
    void Tighten(RowState<Key>& row) const;

    const Kernels<Key>& kernels_;
    Chooser<Key> chooser_;
    SelectorSizes sizes_;
    typename Kernels<Key>::Filter filter_;
    bool usesBound_;
    Candidates<Key> groupList_;
    std::byte* maxima_;
};

}  // namespace kbest::select::cpu
