// The kernels that sort a short list of candidates. Compiled once for each Highway target.
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "topk/cpu/selector/keys-inl.h"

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

// A bitonic sorting network for kCount words, which has no branch to mispredict. Ranks run across the vectors
// first and along the lanes last, so that most steps move nothing between lanes.
template <unsigned kCount>
class Network {
public:
    // Sorts in place, least first.
    static HWY_NOINLINE void Sort(std::uint32_t* words) {
        Vectors vectors;
        for (unsigned v = 0; v < kVectors; ++v) vectors[v] = hn::LoadU(D{}, words + v * kLanes<D>);
        SortRuns<kCount>(vectors);
        for (unsigned v = 0; v < kVectors; ++v) hn::StoreU(vectors[v], D{}, words + v * kLanes<D>);
    }

    // Where Sort leaves the word of a rank.
    static constexpr unsigned PlaceOf(unsigned rank) { return rank % kVectors * kLanes<D> + rank / kVectors; }

private:
    using D = hn::ScalableTag<std::uint32_t>;
    static constexpr unsigned kVectors = kCount / kLanes<D>;
    using Vectors = std::array<hn::Vec<D>, kVectors>;

    template <unsigned kLength>
    static HWY_INLINE void SortRuns(Vectors& vectors) {
        if constexpr (kLength > 2) SortRuns<kLength / 2>(vectors);
        Exchange<kLength - 1>(vectors);
        Halve<kLength / 4>(vectors);
    }

    template <unsigned kDistance>
    static HWY_INLINE void Halve(Vectors& vectors) {
        if constexpr (kDistance > 0) {
            Exchange<kDistance>(vectors);
            Halve<kDistance / 2>(vectors);
        }
    }

    // Of the ranks r and r ^ kFlips, the lower gets the lesser word.
    template <unsigned kFlips>
    static HWY_INLINE void Exchange(Vectors& vectors) {
        const D d;
        constexpr unsigned kLaneFlips = kFlips / kVectors;
        const auto partners = hn::IndicesFromVec(d, hn::Xor(hn::Iota(d, 0), hn::Set(d, kLaneFlips)));
        const auto isLower =
            hn::Eq(hn::And(hn::Iota(d, 0), hn::Set(d, std::bit_floor(kLaneFlips))), hn::Zero(d));
        // Counts through the vectors that lack the top flipped bit, which are the lower of each pair.
        constexpr unsigned kTopFlip = std::bit_floor(kFlips % kVectors);
        // Unrolled, the vectors stay in registers. A sanitizer would take minutes to instrument so much code.
#if HWY_TARGET != HWY_SCALAR && !defined(__SANITIZE_ADDRESS__)
        HWY_UNROLL(32)
#endif
        for (unsigned i = 0; i < (kTopFlip == 0 ? kVectors : kVectors / 2); ++i) {
            const unsigned v = i + (i & -kTopFlip);
            const unsigned other = v ^ kFlips % kVectors;
            const auto facing =
                kLaneFlips == 0 ? vectors[other] : hn::TableLookupLanes(vectors[other], partners);
            const auto least = hn::Min(vectors[v], facing);
            const auto greatest = hn::Max(vectors[v], facing);
            if constexpr (kLaneFlips == 0) {
                vectors[other] = greatest;
                vectors[v] = least;
            } else {
                vectors[other] = hn::TableLookupLanes(hn::IfThenElse(isLower, greatest, least), partners);
                vectors[v] = hn::IfThenElse(isLower, least, greatest);
            }
        }
    }
};

// A word has the top bits of a key's distance from the best, and below them its place in the list.
inline constexpr int kPlaceBits = 8;
static_assert(kMaxRanked <= 1 << kPlaceBits);

// Writes whole vectors.
template <class Key>
HWY_INLINE void PackWords(const Candidates<Key> list, std::uint32_t* words) {
    using D = hn::ScalableTag<Key>;
    const D d;
    const hn::RebindToUnsigned<D> du;
    const hn::Rebind<std::uint32_t, D> dw;
    auto best = hn::LoadU(d, list.keys + list.count - kLanes<D>);
    auto worst = best;
    for (std::int64_t i = 0; i < list.count - kLanes<D>; i += kLanes<D>) {
        best = hn::Max(best, hn::LoadU(d, list.keys + i));
        worst = hn::Min(worst, hn::LoadU(d, list.keys + i));
    }
    const auto top = hn::BitCast(du, hn::MaxOfLanes(d, best));
    const auto range = hn::GetLane(hn::Sub(top, hn::BitCast(du, hn::MinOfLanes(d, worst))));
    const int dropped = std::max(0, static_cast<int>(std::bit_width(range)) + kPlaceBits - 32);
    auto places = hn::Iota(du, 0);
    for (std::int64_t i = 0; i < list.count;
         i += kLanes<D>, places = hn::Add(places, hn::Set(du, kLanes<D>))) {
        const auto distance = hn::Sub(top, hn::BitCast(du, hn::LoadU(d, list.keys + i)));
        const auto word =
            hn::IfThenElse(hn::FirstN(du, list.count - i),
                           hn::Or(hn::ShiftLeft<kPlaceBits>(hn::ShiftRightSame(distance, dropped)), places),
                           hn::Set(du, UINT32_MAX));
        if constexpr (sizeof(Key) == 8) {
            hn::StoreU(hn::TruncateTo(dw, word), dw, words + i);
        } else {
            hn::StoreU(word, dw, words + i);
        }
    }
}

// Fails if two keys that differ only in their dropped bits come out in the wrong order.
template <unsigned kCount, class Key>
HWY_INLINE bool RankByNetwork(const Candidates<Key> list, const Candidates<Key> out) {
    alignas(kVectorBytes) std::array<std::uint32_t, kCount> words;
    std::fill(words.begin() + kCount / 2, words.end(), UINT32_MAX);
    PackWords(list, words.data());
    Network<kCount>::Sort(words.data());
    for (unsigned rank = 0; rank < list.count; ++rank) {
        const std::uint32_t place = words[Network<kCount>::PlaceOf(rank)] % (1U << kPlaceBits);
        out.keys[rank] = list.keys[place];
        out.positions[rank] = list.positions[place];
    }
    using D = hn::ScalableTag<Key>;
    auto rises = hn::FirstN(D{}, 0);
    for (std::int64_t i = 0; i < list.count - 1; i += kLanes<D>) {
        const Key* keys = out.keys + std::min(i, list.count - 1 - kLanes<D>);
        rises = hn::Or(rises, hn::Lt(hn::LoadU(D{}, keys), hn::LoadU(D{}, keys + 1)));
    }
    return hn::AllFalse(D{}, rises);
}

template <class Key>
void Rank(const Candidates<Key>& list, Candidates<Key>& out) {
    // On Zen 5, comparing all pairs of so few is no slower than the smallest network.
    constexpr std::int64_t kMaxPaired = 44;
    out.count = list.count;
    const bool isSorted = list.count > 128  ? RankByNetwork<256>(list, out)
                          : list.count > 64 ? RankByNetwork<128>(list, out)
                                            : list.count > kMaxPaired && RankByNetwork<64>(list, out);
    if (!isSorted) RankPairs(list, out);
}

}  // namespace kbest::select::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
