// Choosing the best k of a list of candidates, and sorting them.
#pragma once

#include <kbest/topk_algorithm.h>

#include <cstdint>

#include "select/cpu/kernels.h"

namespace kbest::select::cpu {

// The most candidates that are sorted by comparing all pairs, rather than by VQSort. On Zen 3 with AVX2,
// 192 take 1.8 and 2.1 us, and 256 take 3.0 and 2.5 us.
constexpr std::int64_t kMaxRanked = 192;

template <class Key>
class Chooser {
public:
    // `work` is aligned to 16, and holds two arrays of keys as long as the longest list, with their padding.
    Chooser(const Kernels<Key>& kernels, TopKAlgorithm family, std::int64_t k, Key* work)
        : kernels_(kernels), family_(family), k_(k), work_(work) {}

    // Leaves the best k of k or more candidates, and returns the worst key among them.
    Key Shrink(Candidates<Key>& list) const;

    // The best k, or all if there are fewer. They lie in the list's arrays or in the work area.
    Candidates<Key> Finish(Candidates<Key> list, bool sorted) const;

private:
    void Thin(Candidates<Key>& list) const;
    Key CutDown(Candidates<Key>& list) const;

    const Kernels<Key>& kernels_;
    TopKAlgorithm family_;
    std::int64_t k_;
    Key* work_;
};

}  // namespace kbest::select::cpu
