#include "select/cpu/candidates.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <array>
#include <bit>
#include <type_traits>

namespace kbest::select::cpu {
namespace {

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

// Sorts words of twice a key's width: the key above, and the complement of the position below.
template <class Key>
void SortPacked(const Candidates<Key>& list, Key* work, bool hasVectors) {
    // Highway before 1.0.5 gives each Sorter a small buffer, so a thread keeps its own.
    static thread_local const hwy::Sorter sorter;
    using Unsigned = std::make_unsigned_t<Key>;
    using Packed = std::conditional_t<sizeof(Key) == 4, std::uint64_t, hwy::uint128_t>;
    constexpr Unsigned kSign = Unsigned{1} << (8 * sizeof(Key) - 1);
    constexpr int kHigh = std::endian::native == std::endian::little || sizeof(Key) == 8 ? 1 : 0;

    auto* halves = reinterpret_cast<Unsigned*>(work);
    const std::int64_t count = list.count;
    for (std::int64_t i = 0; i < count; ++i) {
        halves[2 * i + kHigh] = static_cast<Unsigned>(list.keys[i]) ^ kSign;
        halves[2 * i + 1 - kHigh] = ~static_cast<Unsigned>(list.positions[i]);
    }
    auto* packed = reinterpret_cast<Packed*>(work);
    if (hasVectors) {
        sorter(packed, count, hwy::SortDescending());
    } else {
        // Without vectors, VQSort aborts on 128-bit words.
        std::sort(packed, packed + count, [](const Packed& a, const Packed& b) { return b < a; });
    }
    for (std::int64_t i = 0; i < count; ++i) {
        list.keys[i] = static_cast<Key>(halves[2 * i + kHigh] ^ kSign);
        list.positions[i] = static_cast<Key>(~halves[2 * i + 1 - kHigh]);
    }
}

}  // namespace

template <class Key>
void Chooser<Key>::Thin(Candidates<Key>& list) const {
    if (family_ == TopKAlgorithm::Heap && 2 * k_ <= kMaxPairwiseCut && list.count >= 3 * k_ + 16) {
        kernels_.thin(list, k_);
    }
}

template <class Key>
Key Chooser<Key>::CutDown(Candidates<Key>& list) const {
    Cut<Key> cut{};
    // Radix select takes linear time on any data, so it also stands behind the pivots.
    if (family_ == TopKAlgorithm::Radix || !kernels_.findCut(list.keys, list.count, k_, work_, cut)) {
        cut = RadixCut(list.keys, list.count, k_, work_);
    }
    kernels_.applyCut(list, cut);
    return cut.key;
}

template <class Key>
Key Chooser<Key>::Shrink(Candidates<Key>& list) const {
    if (family_ == TopKAlgorithm::Sort) {
        SortPacked(list, work_, kernels_.hasVectors);
        list.count = k_;
        return list.keys[k_ - 1];
    }
    Thin(list);
    return CutDown(list);
}

template <class Key>
Candidates<Key> Chooser<Key>::Finish(Candidates<Key> list, bool sorted) const {
    Thin(list);
    // Ranking a few too many costs less than cutting them off first.
    const bool fewSpare = list.count <= std::min(kMaxRanked, k_ + 32) && (sorted || list.count <= 32);
    const bool sortsAll = family_ == TopKAlgorithm::Sort || (family_ == TopKAlgorithm::Heap && fewSpare);
    if (list.count > k_ && !sortsAll) CutDown(list);
    if (list.count <= k_ && !sorted) return list;

    if (list.count <= kMaxRanked) {
        Candidates<Key> ranked{work_, work_ + list.count};
        kernels_.rank(list, ranked);
        list = ranked;
    } else {
        SortPacked(list, work_, kernels_.hasVectors);
    }
    list.count = std::min(list.count, k_);
    return list;
}

template class Chooser<std::int32_t>;
template class Chooser<std::int64_t>;

}  // namespace kbest::select::cpu
