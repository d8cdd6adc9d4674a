#include "topk/cpu/selector/candidates.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <type_traits>

#include "core/math/integer.h"
#include "select/paths.h"

namespace kbest::select::cpu {
namespace {

// A shorter row has too little to gain from the test whether it falls.
constexpr std::int64_t kMinFallingItems = 4096;

// Radix select: each round counts the top digit of the live key range, and keeps the k-th key's bucket.
template <class Key>
Cut<Key> RadixCut(const Key* keys, std::int64_t count, std::int64_t k, Key* work) {
    using Unsigned = std::make_unsigned_t<Key>;
    constexpr int kDigitBits = 8;
    while (true) {
        Key least = keys[0];
        Key greatest = keys[0];
        for (std::int64_t i = 1; i < count; ++i) {
            least = std::min(least, keys[i]);
            greatest = std::max(greatest, keys[i]);
        }
        if (least == greatest) return {least, k};

        const auto offset = [least](Key key) {
            return static_cast<Unsigned>(key) - static_cast<Unsigned>(least);
        };
        const int shift = std::max(0, static_cast<int>(std::bit_width(offset(greatest))) - kDigitBits);
        std::array<std::int32_t, 1U << kDigitBits> histogram{};
        for (std::int64_t i = 0; i < count; ++i) ++histogram[offset(keys[i]) >> shift];
        Unsigned digit = offset(greatest) >> shift;
        for (; histogram[digit] < k; --digit) k -= histogram[digit];

        std::int64_t kept = 0;
        for (std::int64_t i = 0; i < count; ++i) {
            const Key key = keys[i];
            work[kept] = key;
            kept += static_cast<int>(offset(key) >> shift == digit);
        }
        keys = work;
        count = kept;
    }
}

}  // namespace

// The k-th greatest maximum of 2k or more disjoint sets is a bound that k items reach, and mostly about 1.4
// k. The sets fill whole vectors, and any room that a network has for them. Other families use none.
template <class Key>
std::int64_t Chooser<Key>::SetCount(std::int64_t itemSize) const {
    if (family_ != TopKAlgorithm::Heap) return 0;
    const std::int64_t sets = math::RoundUp(2 * k_, kernels_.vectorBytes / itemSize);
    return sets > kMaxRanked && 2 * sets <= kernels_.fewKeys ? math::CeilPowerOfTwo(sets) : sets;
}

// Whether the first items all but surely beat the last, as the logits of words in order of frequency do.
template <class Key>
bool Chooser<Key>::Falls(const std::byte* items, std::int64_t count, const Candidates<Key>& room) const {
    const std::int64_t size = kernels_.format.size;
    const Candidates<Key> maxima{room.keys, room.positions,
                                 std::max<std::int64_t>(16, kernels_.vectorBytes / size)};
    const std::int64_t sampled = 4 * maxima.count;
    kernels_.setMaxima(kernels_.format, items, sampled, maxima);
    const Key leastOfFirst = *std::min_element(maxima.keys, maxima.keys + maxima.count);
    kernels_.setMaxima(kernels_.format, items + (count - sampled) * size, sampled, maxima);
    return leastOfFirst > *std::max_element(maxima.keys, maxima.keys + maxima.count);
}

template <class Key>
Key Chooser<Key>::BoundOfItems(const std::byte* items, std::int64_t count,
                               const Candidates<Key>& room) const {
    const bool areFew = itemSets_ <= kernels_.fewKeys;
    if (itemSets_ == 0 || k_ == 1 || count < (areFew ? 2 : 3) * itemSets_)
        return std::numeric_limits<Key>::min();
    if (count >= std::max(kMinFallingItems, 2 * CrowdItems()) && Falls(items, count, room)) {
        CountPath(Path::CpuBoundFromFront);
        count = CrowdItems();
    }
    const Candidates<Key> maxima{room.keys, room.positions, itemSets_};
    kernels_.setMaxima(kernels_.format, items, count, maxima);
    return areFew ? kernels_.kthOfFew(maxima.keys, itemSets_, k_) : FindCut(maxima).key;
}

// For a small k, it drops most of a long list in less time than an exact cut takes.
template <class Key>
void Chooser<Key>::Thin(Candidates<Key>& list) const {
    if (keySets_ == 0 || keySets_ > kernels_.fewKeys || list.count <= std::max(kMaxRanked, 2 * keySets_))
        return;
    kernels_.keySetMaxima({.size = sizeof(Key)}, reinterpret_cast<const std::byte*>(list.keys), list.count,
                          {work_, nullptr, keySets_});
    kernels_.applyCut(list, {kernels_.kthOfFew(work_, keySets_, k_), kAllTies});
}

template <class Key>
Cut<Key> Chooser<Key>::FindCut(const Candidates<Key>& list) const {
    Cut<Key> cut{};
    // Radix select takes linear time on any data, so it also stands behind the pivots.
    if (family_ == TopKAlgorithm::Radix || !kernels_.findCut(list.keys, list.count, k_, work_, cut)) {
        CountPath(Path::CpuPoorPivots, family_ != TopKAlgorithm::Radix);
        cut = RadixCut(list.keys, list.count, k_, work_);
    }
    return cut;
}

template <class Key>
Key Chooser<Key>::CutDown(Candidates<Key>& list) const {
    const Cut<Key> cut = FindCut(list);
    kernels_.applyCut(list, cut);
    return cut.key;
}

template <class Key>
Key Chooser<Key>::Shrink(Candidates<Key>& list) const {
    if (family_ == TopKAlgorithm::Sort) {
        CopyList(kernels_.sort(list, k_, work_), list);
        list.count = k_;
        return list.keys[k_ - 1];
    }
    Thin(list);
    return CutDown(list);
}

template <class Key>
Candidates<Key> Chooser<Key>::Finish(Candidates<Key> list, bool sorted) const {
    if (list.count <= 1) return list;
    Thin(list);
    // Sorting a few too many costs less than cutting them off first.
    const std::int64_t sortedAnyway = sorted && k_ <= kMaxNetworkWords ? math::CeilPowerOfTwo(k_) : 0;
    const bool fewSpare =
        list.count <= std::max({kMaxRanked, kernels_.fewKeys / (sorted ? 2 : 4), sortedAnyway});
    const bool sortsAll = family_ == TopKAlgorithm::Sort || (family_ == TopKAlgorithm::Heap && fewSpare);
    if (list.count > k_ && !sortsAll) CutDown(list);
    return list.count <= k_ && !sorted ? list : kernels_.sort(list, k_, work_);
}

template class Chooser<std::int32_t>;
template class Chooser<std::int64_t>;

}  // namespace kbest::select::cpu
