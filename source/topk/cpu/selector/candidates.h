// Choosing the best k of a list of candidates, and sorting them.
#pragma once

#include <kbest/topk_algorithm.h>

#include <cstdint>

#include "topk/cpu/selector/kernels.h"

namespace kbest::select::cpu {

template <class Key>
class Chooser {
public:
    // `work` is aligned to 8, and has the WorkBytes of the longest list.
    Chooser(const Kernels<Key>& kernels, TopKAlgorithm family, std::int64_t k, Key* work)
        : kernels_(kernels),
          family_(family),
          k_(k),
          work_(work),
          itemSets_(SetCount(kernels.format.size)),
          keySets_(SetCount(sizeof(Key))) {}

    // A key that at least k of the items reach, and mostly few more; or the least key, where finding one does
    // not pay. It spoils `room`, whose arrays hold all the items, or both 3k and 1,536.
    Key BoundOfItems(const std::byte* items, std::int64_t count, const Candidates<Key>& room) const;

    // Where the winners crowd together, so many items around them give nearly as good a bound as all do.
    [[nodiscard]] std::int64_t CrowdItems() const { return 4 * itemSets_; }

    // Leaves the best k of k or more candidates, and returns the worst key among them.
    Key Shrink(Candidates<Key>& list) const;

    // The best k, or all if there are fewer. They lie in the list's arrays or in the work area.
    Candidates<Key> Finish(Candidates<Key> list, bool sorted) const;

private:
    std::int64_t SetCount(std::int64_t itemSize) const;
    bool Falls(const std::byte* items, std::int64_t count, const Candidates<Key>& room) const;
    void Thin(Candidates<Key>& list) const;
    Cut<Key> FindCut(const Candidates<Key>& list) const;
    Key CutDown(Candidates<Key>& list) const;

    const Kernels<Key>& kernels_;
    TopKAlgorithm family_;
    std::int64_t k_;
    Key* work_;
    std::int64_t itemSets_;
    std::int64_t keySets_;
};

}  // namespace kbest::select::cpu
