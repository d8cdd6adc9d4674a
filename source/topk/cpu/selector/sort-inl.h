// The kernels that sort a list of candidates. Compiled once for each Highway target.
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>

#include "core/math/integer.h"
#include "select/paths.h"
#include "topk/cpu/selector/long_sort.h"
#include "topk/cpu/selector/tile-inl.h"
#include "topk/cpu/selector/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::select::cpu::HWY_NAMESPACE {

// A candidate's rank is the number of greater keys, plus that of equal keys before it.
template <class Key>
HWY_NOINLINE void RankPairs(const Candidates<Key>& list, const Candidates<Key>& out) {
    using D = hn::ScalableTag<Key>;
    const D d;
    const Candidates<Key> all = list;
    const Candidates<Key> sorted = out;
    for (std::int64_t begin = 0; begin < all.count; begin += kLanes<D>) {
        const std::int64_t end = std::min(all.count, begin + kLanes<D>);
        const auto own = hn::LoadU(d, all.keys + begin);
        auto ahead = hn::Sub(hn::Set(d, static_cast<Key>(begin)), CountBeyond<true>(d, own, all.keys, begin));
        auto distance = hn::Iota(d, 0);  // from candidate j to each lane's own
        for (std::int64_t j = begin; j < end; ++j, distance = hn::Sub(distance, hn::Set(d, 1))) {
            const auto other = hn::Set(d, all.keys[j]);
            const auto tiesEarlier = hn::And(hn::Eq(other, own), hn::Gt(distance, hn::Zero(d)));
            ahead = CountIf(d, hn::Or(hn::Gt(other, own), tiesEarlier), ahead);
        }
        ahead = hn::Add(ahead, CountBeyond<false>(d, own, all.keys + end, all.count - end));
        std::array<Key, kLanes<D>> ranks;
        hn::StoreU(ahead, d, ranks.data());
        for (std::int64_t j = begin; j < end; ++j) {
            sorted.keys[ranks[j - begin]] = all.keys[j];
            sorted.positions[ranks[j - begin]] = all.positions[j];
        }
    }
}

// Few of so many keys tie in the 23 bits that a 32-bit word has left for them.
inline constexpr std::int64_t kMaxCoarselySorted = 512;

// What a list's words have to hold.
template <class Key>
struct Spread {
    Key best;
    std::uint64_t range;  // from the best key to the worst
    int positionBits;
};

HWY_INLINE int BitWidth(std::uint64_t value) { return static_cast<int>(std::bit_width(value)); }

// The list has at least a vector of candidates.
template <class Key>
HWY_INLINE Spread<Key> SpreadOf(const Candidates<Key> list) {
    using D = hn::ScalableTag<Key>;
    const D d;
    const std::int64_t last = list.count - kLanes<D>;
    auto best = hn::LoadU(d, list.keys + last);
    auto worst = best;
    auto farthest = hn::LoadU(d, list.positions + last);
    for (std::int64_t i = 0; i < last; i += kLanes<D>) {
        best = hn::Max(best, hn::LoadU(d, list.keys + i));
        worst = hn::Min(worst, hn::LoadU(d, list.keys + i));
        farthest = hn::Or(farthest, hn::LoadU(d, list.positions + i));
    }
    const Key top = hn::GetLane(hn::MaxOfLanes(d, best));
    return {top, Distance(top, hn::GetLane(hn::MinOfLanes(d, worst))),
            BitWidth(hn::GetLane(hn::MaxOfLanes(d, farthest)))};
}

// Packs the list, with its positions or with each candidate's place in it, and sorts the words. Returns at
// least the first `wanted`.
template <bool kByPlace, class Word, class Key>
HWY_INLINE const Word* SortAsWords(const Candidates<Key> list, const Packing<Word, Key>& packing,
                                   bool byNetwork, std::int64_t wanted, Key* work) {
    using Packed = Packing<Word, Key>;
    const typename Packed::Words d;
    const typename Packed::Keys dk;
    auto* const words = reinterpret_cast<Word*>(work);
    for (std::int64_t i = 0; i < list.count; i += Packed::kWidth) {
        const auto positions = kByPlace ? hn::Add(hn::Iota(d, 0), hn::Set(d, static_cast<Word>(i)))
                                        : Packed::Widen(hn::LoadU(dk, list.positions + i));
        hn::StoreU(packing.Pack(hn::LoadU(dk, list.keys + i), positions), d, words + i);
    }
    if (!byNetwork) {
        QuickSort(words, list.count);
        return words;
    }

    constexpr std::int64_t kWidth = Network<Word>::kWidth;
    static_assert(math::CeilPowerOfTwo(kMaxRanked + 1) >= kSide<Word> * kWidth,
                  "a table must be high enough to transpose");
    const std::int64_t height = Network<Word>::SortPadded(words, list.count);
    Word* const sorted = words + height * kWidth;
    const std::int64_t columns =
        std::max(kSide<Word>, Network<Word>::PlaceOf(wanted - 1, height) % kWidth + 1);
    Transpose(words, kWidth, height, columns, sorted, height);
    return sorted;
}

// Leaves at least the best k at the front of the list.
template <class Word, class Key>
HWY_NOINLINE void SortWhole(const Candidates<Key> list, const Spread<Key> spread, std::int64_t k, Key* work) {
    constexpr std::int64_t kWidth = Packing<Word, Key>::kWidth;
    const std::int64_t wanted = std::max(k, kWidth);
    // VQSort needs no mark, so it also takes the widest 32-bit keys beside the farthest positions.
    const bool byNetwork =
        list.count <= kMaxNetworkWords && BitWidth(spread.range) + spread.positionBits <= kFreeBits<Word>;
    const Packing<Word, Key> packing(spread.best, spread.positionBits, byNetwork ? kMark<Word> : 0);
    const Word* const words = SortAsWords<false>(list, packing, byNetwork, wanted, work);
    // The last vector overlaps the one before, so that nothing past the list is written.
    for (std::int64_t next = 0; next < wanted; next += kWidth) {
        const std::int64_t i = std::min(next, wanted - kWidth);
        packing.Unpack(words + i, list.keys + i, list.positions + i);
    }
}

template <class Key>
Candidates<Key> Sort(Candidates<Key> list, std::int64_t k, Key* work);

// For keys too wide for this word. It sorts by as many of their top bits as fit beside a place in the list,
// and then each run that those bits leave tied, whose keys have a far narrower range.
template <class Word, class Key>
HWY_NOINLINE void SortByTopBits(const Candidates<Key> list, const Spread<Key> spread, Key* work) {
    static_assert(sizeof(Word) <= sizeof(Key));
    const int placeBits = BitWidth(list.count - 1);
    const int dropped = std::max(0, BitWidth(spread.range) + placeBits - kFreeBits<Word>);
    const Packing<Word, Key> packing(spread.best, placeBits, kMark<Word>, dropped);
    const bool byNetwork = list.count <= kMaxNetworkWords;
    const Word* const words = SortAsWords<true>(list, packing, byNetwork, list.count, work);

    Key* const copy = work + (byNetwork ? 2 * math::CeilPowerOfTwo(list.count) : list.count);
    for (Key* column : {list.keys, list.positions}) {
        std::copy_n(column, list.count, copy);
        for (std::int64_t i = 0; i < list.count; ++i) {
            Word word = 0;  // copied, since the work area holds keys at other times
            std::memcpy(&word, words + i, sizeof word);
            column[i] = copy[word & ((Word{1} << placeBits) - 1)];
        }
    }
    const auto top = [&](std::int64_t i) { return Distance(spread.best, list.keys[i]) >> dropped; };
    for (std::int64_t rise = 1; rise < list.count; ++rise) {
        if (list.keys[rise] <= list.keys[rise - 1]) [[likely]]
            continue;
        CountPath(Path::CpuTiedRunSortedAgain);
        std::int64_t begin = rise;
        while (begin > 0 && top(begin - 1) == top(rise)) --begin;
        while (rise + 1 < list.count && top(rise + 1) == top(begin)) ++rise;
        const Candidates<Key> run{list.keys + begin, list.positions + begin, rise + 1 - begin};
        CopyList(Sort(run, run.count, work), run);
    }
}

template <class Key>
Candidates<Key> Sort(Candidates<Key> list, std::int64_t k, Key* work) {
    const std::int64_t count = std::min(k, list.count);
    if (list.count <= kMaxRanked) {
        const Candidates<Key> ranked{work, work + list.count, count};
        RankPairs(list, ranked);
        return ranked;
    }
    const Spread<Key> spread = SpreadOf(list);
    const int bits = BitWidth(spread.range) + spread.positionBits;
    const bool fitsWideWords = sizeof(Key) == 4 || bits <= kFreeBits<std::uint64_t>;
    // Narrow words take half the steps, but then the keys must be fetched one by one. Only AVX-512 sorts wide
    // words in less time than that.
    const bool prefersTopBits =
        list.count <= kMaxCoarselySorted && (HWY_TARGET != HWY_AVX3 || !fitsWideWords);
    if (list.count > kMaxNetworkWords && spread.range < static_cast<std::uint64_t>(list.count)) {
        SortByCounting(list, spread.best, static_cast<std::int64_t>(spread.range), work);
    } else if (bits <= kFreeBits<std::uint32_t>) {
        SortWhole<std::uint32_t>(list, spread, count, work);
    } else if (prefersTopBits) {
        SortByTopBits<std::uint32_t>(list, spread, work);
    } else if (fitsWideWords) {
        SortWhole<std::uint64_t>(list, spread, count, work);
    } else if constexpr (sizeof(Key) == 8) {
        SortByTopBits<std::uint64_t>(list, spread, work);
    }
    return {list.keys, list.positions, count};
}

}  // namespace kbest::select::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
