// Candidates as single integers. Compiled once for each Highway target.
#if defined(KBEST_SELECT_CPU_WORDS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KBEST_SELECT_CPU_WORDS_INL_H
#undef KBEST_SELECT_CPU_WORDS_INL_H
#else
#define KBEST_SELECT_CPU_WORDS_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <type_traits>

#include "topk/cpu/selector/network-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::select::cpu::HWY_NAMESPACE {

// A word's high bits are a key's distance from the best key, and its low bits the key's position. Words are
// all distinct, so any sort of them, least first, is a stable sort of the candidates.
template <class Word, class Key>
class Packing {
public:
    static constexpr std::int64_t kWidth = kLanes<hn::ScalableTag<std::common_type_t<Word, Key>>>;
    using Words = hn::FixedTag<Word, kWidth>;
    using Keys = hn::Rebind<Key, Words>;

    // The lowest `dropped` bits of a distance are left out. `mark` is set in every word.
    HWY_INLINE Packing(Key best, int positionBits, Word mark, int dropped = 0)
        : best_(hn::Set(Keys{}, best)),
          mark_(hn::Set(Words{}, mark)),
          positionMask_(hn::Set(Words{}, (Word{1} << positionBits) - 1)),
          positionBits_(positionBits),
          dropped_(dropped) {}

    HWY_INLINE hn::Vec<Words> Pack(hn::Vec<Keys> keys, hn::Vec<Words> positions) const {
        auto distance = hn::Sub(hn::BitCast(Bits{}, best_), hn::BitCast(Bits{}, keys));
        if (dropped_ > 0) distance = hn::ShiftRightSame(distance, dropped_);
        return hn::Or3(hn::ShiftLeftSame(Resize(Words{}, distance), positionBits_), positions, mark_);
    }

    HWY_INLINE static hn::Vec<Words> Widen(hn::Vec<Keys> positions) {
        return Resize(Words{}, hn::BitCast(Bits{}, positions));
    }

    // Writes a whole vector to each array. The keys are right if no bit was dropped.
    HWY_INLINE void Unpack(const Word* words, Key* keys, Key* positions) const {
        const auto word = hn::AndNot(mark_, hn::LoadU(Words{}, words));
        const auto distance = Resize(Bits{}, hn::ShiftRightSame(word, positionBits_));
        hn::StoreU(hn::BitCast(Keys{}, hn::Sub(hn::BitCast(Bits{}, best_), distance)), Keys{}, keys);
        hn::StoreU(hn::BitCast(Keys{}, Resize(Bits{}, hn::And(word, positionMask_))), Keys{}, positions);
    }

private:
    using Bits = hn::RebindToUnsigned<Keys>;

    template <class D, class Vector>
    static HWY_INLINE hn::Vec<D> Resize([[maybe_unused]] D d, Vector v) {
        if constexpr (sizeof(hn::TFromD<D>) > sizeof(hn::TFromV<Vector>)) {
            return hn::PromoteTo(d, v);
        } else if constexpr (sizeof(hn::TFromD<D>) < sizeof(hn::TFromV<Vector>)) {
            return hn::TruncateTo(d, v);
        } else {
            return v;
        }
    }

    hn::Vec<Keys> best_;
    hn::Vec<Words> mark_;
    hn::Vec<Words> positionMask_;
    int positionBits_;
    int dropped_;
};

}  // namespace kbest::select::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
