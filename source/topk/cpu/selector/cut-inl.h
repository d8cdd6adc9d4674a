// The kernels that choose among candidates. Compiled once for each Highway target.
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "select/paths.h"
#include "topk/cpu/selector/append-inl.h"
#include "topk/cpu/selector/network-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::select::cpu::HWY_NAMESPACE {

// The k-th greatest of a few keys: the least of those that fewer than k exceed.
template <class Key>
Key PairwiseKth(const Key* keys, std::int64_t count, std::int64_t k) {
    using D = hn::ScalableTag<Key>;
    const D d;
    auto kth = hn::Set(d, std::numeric_limits<Key>::max());
    for (std::int64_t i = 0; i < count; i += kLanes<D>) {
        const auto own = hn::LoadU(d, keys + i);
        const auto above = CountBeyond<false>(d, own, keys, count);
        const auto wins = hn::And(hn::Lt(above, hn::Set(d, static_cast<Key>(k))), hn::FirstN(d, count - i));
        kth = hn::IfThenElse(wins, hn::Min(kth, own), kth);
    }
    return hn::GetLane(hn::MinOfLanes(d, kth));
}

// The keys that a network sorts in registers. Its words are too narrow for 64-bit keys.
template <class Key>
constexpr std::int64_t HeldKeys() {
    return sizeof(Key) == 8 ? 0 : Network<std::uint32_t>::kHeld * Network<std::uint32_t>::kWidth;
}

constexpr std::int64_t kMostSamples = 64;

template <class Key>
constexpr std::int64_t FewKeys() {
    return std::max(kMostSamples, HeldKeys<Key>());
}

// The k-th greatest of up to HeldKeys keys.
HWY_INLINE std::int32_t NetworkKth(const std::int32_t* keys, std::int64_t count, std::int64_t k) {
    using Sorter = Network<std::uint32_t>;
    const hn::ScalableTag<std::int32_t> d;
    // A word is its key's distance from the greatest key there is.
    constexpr std::int32_t kGreatest = std::numeric_limits<std::int32_t>::max();
    alignas(kVectorBytes) std::array<std::int32_t, HeldKeys<std::int32_t>()> words;
    for (std::int64_t i = 0; i < count; i += Sorter::kWidth)
        hn::Store(hn::Xor(hn::LoadU(d, keys + i), hn::Set(d, kGreatest)), d, words.data() + i);
    const std::int64_t height = Sorter::SortPadded(reinterpret_cast<std::uint32_t*>(words.data()), count);
    return words[Sorter::PlaceOf(k - 1, height)] ^ kGreatest;
}

template <class Key>
Key KthOfFew(const Key* keys, std::int64_t count, std::int64_t k) {
    if constexpr (HeldKeys<Key>() > kMaxRanked) {
        if (count > kMaxRanked) return NetworkKth(keys, count, k);
    }
    return PairwiseKth(keys, count, k);
}

struct Sides {
    std::int64_t above;
    std::int64_t below;
};

template <class Key>
HWY_INLINE Sides CountSides(const Key* keys, std::int64_t count, Key pivot) {
    using D = hn::ScalableTag<Key>;
    const D d;
    const auto pivots = hn::Set(d, pivot);
    auto above = hn::Zero(d);
    auto below = hn::Zero(d);
    std::int64_t i = 0;
    for (; i + kLanes<D> <= count; i += kLanes<D>) {
        const auto v = hn::LoadU(d, keys + i);
        above = CountIf(d, hn::Gt(v, pivots), above);
        below = CountIf(d, hn::Lt(v, pivots), below);
    }
    const auto v = hn::IfThenElse(hn::FirstN(d, count - i), hn::LoadU(d, keys + i), pivots);
    return {hn::GetLane(hn::SumOfLanes(d, CountIf(d, hn::Gt(v, pivots), above))),
            hn::GetLane(hn::SumOfLanes(d, CountIf(d, hn::Lt(v, pivots), below)))};
}

// Copies the keys on one side of the pivot, and returns their number. `to` may be `keys`.
template <class Key>
HWY_INLINE std::int64_t KeepSide(const Key* keys, std::int64_t count, Key pivot, bool above, Key* to) {
    using D = hn::ScalableTag<Key>;
    const D d;
    const auto flip = hn::Set(d, above ? Key{0} : Key{-1});
    const auto pivots = hn::Xor(hn::Set(d, pivot), flip);
    std::int64_t kept = 0;
    const auto keep = [&](hn::Vec<D> v) HWY_ATTR {
        const Packer<D> packer(hn::Gt(hn::Xor(v, flip), pivots));
        packer.Store(v, to + kept);
        kept += packer.Count();
    };
    std::int64_t i = 0;
    for (; i + kLanes<D> <= count; i += kLanes<D>) keep(hn::LoadU(d, keys + i));
    keep(hn::IfThenElse(hn::FirstN(d, count - i), hn::LoadU(d, keys + i), hn::Set(d, pivot)));
    return kept;
}

// Steps of the golden ratio fall in with no period of the data.
template <class Item, class Key>
HWY_INLINE void Sample(const Item* keys, std::int64_t count, Key* sample, std::int64_t samples) {
    std::uint32_t fraction = 0;
    for (std::int64_t i = 0; i < samples; ++i) {
        fraction += 0x9E3779B9U;
        sample[i] = keys[(fraction * count) >> 32];  // NOLINT(bugprone-signed-char-misuse): a key has a sign
    }
}

// A key near the k-th, and probably just past it as seen from the nearer end, so that the side kept is small.
template <class Key>
HWY_INLINE Key ChoosePivot(const Key* keys, std::int64_t count, std::int64_t k) {
    const std::int64_t samples = count < 2048 ? 16 : kMostSamples;
    const std::int64_t margin = count < 2048 ? 1 : 3;
    std::array<Key, kMostSamples> sample;
    Sample(keys, count, sample.data(), samples);
    const std::int64_t rank = k * samples / count + (2 * k < count ? 1 + margin : -margin);
    return KthOfFew(sample.data(), samples, std::clamp<std::int64_t>(rank, 1, samples));
}

// The rank in the sample leaves a margin, so that only one or two guesses in a hundred are too high.
template <class Item>
KeyFor<Item> GuessBound(const std::byte* maxima, std::int64_t count, std::int64_t k) {
    constexpr std::int64_t kSamples = 32;
    std::array<KeyFor<Item>, kSamples> sample;
    Sample(reinterpret_cast<const Item*>(maxima), count, sample.data(), kSamples);
    return PairwiseKth(sample.data(), kSamples, std::min(3 * kSamples * k / (2 * count) + 4, kSamples));
}

template <class Key>
bool FindCut(const Key* keys, std::int64_t count, std::int64_t k, Key* work, Cut<Key>& cut) {
    constexpr std::int64_t kMaxExactPivot = std::max(kMaxRanked, HeldKeys<Key>());
    // Fair pivots read the keys two or three times in all.
    for (std::int64_t budget = 8 * count; budget > 0; budget -= count) {
        const Key pivot = count <= kMaxExactPivot ? KthOfFew(keys, count, k) : ChoosePivot(keys, count, k);
        // The first round can guess the side without counting, since a wrong guess destroys nothing.
        if (keys != work && 2 * k < count && count > kMaxExactPivot) {
            const std::int64_t kept = KeepSide(keys, count, pivot, true, work);
            if (kept >= k) {
                keys = work;
                count = kept;
                continue;
            }
            CountPath(Path::CpuWrongSideGuessed);
        }
        const Sides sides = CountSides(keys, count, pivot);
        const bool above = k <= sides.above;
        if (!above && k <= count - sides.below) {
            cut = {pivot, k == count - sides.below ? kAllTies : k - sides.above};
            return true;
        }
        if (!above) k -= count - sides.below;
        count = KeepSide(keys, count, pivot, above, work);
        keys = work;
    }
    return false;
}

// Appends the candidates from `begin` on whose key is above `limit`, or with kOrEqual equal to it.
template <bool kOrEqual, class Key>
HWY_INLINE void KeepAbove(const Candidates<Key> from, std::int64_t begin, Key limit, Candidates<Key>& to) {
    using D = hn::ScalableTag<Key>;
    const D d;
    const auto limits = hn::Set(d, limit);
    std::int64_t i = begin;
    for (; i + kLanes<D> <= from.count; i += kLanes<D>) {
        const auto keys = hn::LoadU(d, from.keys + i);
        Append(d, kOrEqual ? hn::Not(hn::Lt(keys, limits)) : hn::Gt(keys, limits), keys,
               hn::LoadU(d, from.positions + i), to);
    }
    if (i >= from.count) return;
    const auto keys = hn::LoadU(d, from.keys + i);
    const auto passes = kOrEqual ? hn::Not(hn::Lt(keys, limits)) : hn::Gt(keys, limits);
    Append(d, hn::And(passes, hn::FirstN(d, from.count - i)), keys, hn::LoadU(d, from.positions + i), to);
}

template <class Key>
void ApplyCut(Candidates<Key>& list, Cut<Key> cut) {
    using D = hn::ScalableTag<Key>;
    const D d;
    const Candidates<Key> all = list;
    const auto limits = hn::Set(d, cut.key);
    Candidates<Key> kept{all.keys, all.positions, 0};
    if (cut.ties == kAllTies) {
        KeepAbove<true>(all, 0, cut.key, kept);
        list.count = kept.count;
        return;
    }
    // Up to the vector with the last tie that wins, ties are kept; after it, none is.
    std::int64_t i = 0;
    for (;; i += kLanes<D>) {
        const auto keys = hn::LoadU(d, all.keys + i);
        const auto ties = static_cast<std::int64_t>(hn::CountTrue(d, hn::Eq(keys, limits)));
        if (ties >= cut.ties) break;
        cut.ties -= ties;
        // Ends where this vector does at the latest, so the next is still whole.
        Append(d, hn::Not(hn::Lt(keys, limits)), keys, hn::LoadU(d, all.positions + i), kept);
    }
    for (const std::int64_t end = std::min(all.count, i + kLanes<D>); i < end; ++i) {
        const Key key = all.keys[i];
        kept.keys[kept.count] = key;
        kept.positions[kept.count] = all.positions[i];
        cut.ties -= static_cast<int>(key == cut.key);
        kept.count += static_cast<int>(key > cut.key) |
                      (static_cast<int>(key == cut.key) & static_cast<int>(cut.ties >= 0));
    }
    KeepAbove<false>(all, i, cut.key, kept);
    list.count = kept.count;
}

}  // namespace kbest::select::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
