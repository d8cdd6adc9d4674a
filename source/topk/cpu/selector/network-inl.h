// Sorting networks on vectors of words, which have no branch to mispredict. Compiled once for each Highway
// target.
//
// An array of vectors is a table with a column for each lane. To sort all columns at once takes only minima
// and maxima. A column can be a row of the input, or a part of one long list.
#if defined(KBEST_SELECT_CPU_NETWORK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KBEST_SELECT_CPU_NETWORK_INL_H
#undef KBEST_SELECT_CPU_NETWORK_INL_H
#else
#define KBEST_SELECT_CPU_NETWORK_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "core/math/integer.h"
#include "topk/cpu/selector/keys-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::select::cpu::HWY_NAMESPACE {

// Only AVX-512 has a minimum of 64-bit integers, but every target has one of doubles. So a 64-bit word has 61
// free bits, below a mark that makes it a normal positive double. Those are ordered as their bits are, in
// every floating-point mode, and raise no exception.
template <class Word>
inline constexpr int kFreeBits = sizeof(Word) == 8 ? 61 : 32;
template <class Word>
inline constexpr Word kMark = static_cast<Word>(std::uint64_t{1} << kFreeBits<Word>);
// It fills a table, since no word comes after it.
template <class Word>
inline constexpr Word kLastWord = kMark<Word> | (kMark<Word> - 1);

// The places that a network's steps put in order, one pair after another. Sorting 16 vectors takes 63 steps.
struct Pairs {
    std::array<std::pair<int, int>, 63> list{};
    std::size_t count = 0;
};

// Batcher's odd-even merge sort.
constexpr Pairs SortingPairs(int length) {
    Pairs pairs;
    for (int run = 1; run < length; run *= 2) {
        for (int distance = run; distance > 0; distance /= 2) {
            for (int low = 0; low + distance < length; ++low) {
                const bool startsPair = ((low & distance) != 0) == (distance != run);
                if (startsPair && (low ^ (low + distance)) < 2 * run)
                    pairs.list[pairs.count++] = {low, low + distance};
            }
        }
    }
    return pairs;
}

// The steps that sort a bitonic sequence, which rises and then falls.
constexpr Pairs HalvingPairs(int length) {
    Pairs pairs;
    for (int distance = length / 2; distance > 0; distance /= 2) {
        for (int low = 0; low < length; ++low) {
            if ((low & distance) == 0) pairs.list[pairs.count++] = {low, low + distance};
        }
    }
    return pairs;
}

// Sorts 32-bit or 64-bit words, least first. A height is a number of vectors, and a power of two.
template <class Word>
class Network {
public:
    using D = hn::ScalableTag<Word>;
    static constexpr std::int64_t kWidth = kLanes<D>;
    // The most vectors that are sorted in registers: half of those that there are.
    static constexpr int kHeld = KBEST_VECTOR_REGISTERS / 2;

    // Sorts a whole table. Its order then runs down each column in turn, since that way most steps move
    // nothing between lanes.
    static HWY_NOINLINE void Sort(Word* table, std::int64_t height) {
        if (height <= kHeld) {
            return WithHeight<kHeld>(height, [&](auto held) HWY_ATTR { SortHeld<held>(table); });
        }
        SortColumns(table, height);
        for (Word columns = 2; columns <= kWidth; columns *= 2) {
            for (std::int64_t i = 0; i < height / 2; i += 2) {
                Word* const ends[] = {table + i * kWidth, table + (height - 2 - i) * kWidth};
                Block<4> block;
                for (int j = 0; j < 4; ++j) block[j] = hn::LoadU(D{}, ends[j / 2] + j % 2 * kWidth);
                MergeAcross(block, columns);
                for (int j = 0; j < 4; ++j) hn::StoreU(block[j], D{}, ends[j / 2] + j % 2 * kWidth);
            }
            HalveColumns(table, height);
        }
    }

    // Pads at least a vector of words to a power of two, sorts that, and returns its height.
    static HWY_INLINE std::int64_t SortPadded(Word* words, std::int64_t count) {
        const std::int64_t padded = math::CeilPowerOfTwo(count);
        const Vector filler = hn::Set(D{}, kLastWord<Word>);
        std::int64_t i = (count - 1) / kWidth * kWidth;
        hn::StoreU(hn::IfThenElse(hn::FirstN(D{}, count - i), hn::LoadU(D{}, words + i), filler), D{},
                   words + i);
        while ((i += kWidth) < padded) hn::StoreU(filler, D{}, words + i);
        Sort(words, padded / kWidth);
        return padded / kWidth;
    }

    // Where Sort leaves the word of a rank.
    static constexpr std::int64_t PlaceOf(std::int64_t rank, std::int64_t height) {
        return (rank & (height - 1)) * kWidth + (rank >> std::countr_zero<std::uint64_t>(height));
    }

    // `best` has sorted columns of this height. Each then holds the least of itself and of the same column
    // of `count` more tables, which follow each other in `tables` and are spoilt. If it `isEmpty`, what
    // `best` held is ignored.
    static HWY_NOINLINE void KeepLeast(Word* best, bool isEmpty, Word* tables, std::int64_t count,
                                       std::int64_t height) {
        if (height <= kHeld) {
            return WithHeight<kHeld>(
                height, [&](auto held) HWY_ATTR { KeepLeastHeld<held>(best, isEmpty, tables, count); });
        }
        for (; count > 0; --count, tables += height * kWidth) {
            SortColumns(tables, height);
            if (std::exchange(isEmpty, false)) {
                std::copy_n(tables, height * kWidth, best);
                continue;
            }
            for (std::int64_t i = 0; i < height; ++i) {
                const Vector facing = hn::LoadU(D{}, tables + (height - 1 - i) * kWidth);
                hn::StoreU(Lesser(hn::LoadU(D{}, best + i * kWidth), facing), D{}, best + i * kWidth);
            }
            HalveColumns(best, height);
        }
    }

private:
    using Vector = hn::Vec<D>;
    // Not std::array, whose constructor is not compiled for the target and so cannot inline a NEON vector's.
    template <int kHeight>
    using Block = Vector[kHeight];

    // The most that are taken from far apart, where they all fall in one set of the cache.
    static constexpr int kSpread = 8;
    static constexpr bool kAsDoubles = sizeof(Word) == 8 && HWY_TARGET != HWY_SCALAR && HWY_HAVE_FLOAT64;

    template <int kMost, class Visit>
    static HWY_INLINE void WithHeight(std::int64_t height, const Visit& visit) {
        if (height == kMost) return visit(std::integral_constant<int, kMost>());
        if constexpr (kMost > 1) WithHeight<kMost / 2>(height, visit);
    }

    static HWY_INLINE Vector Lesser(Vector a, Vector b) {
        if constexpr (kAsDoubles) {
            const hn::RebindToFloat<D> doubles;
            return hn::BitCast(D{}, hn::Min(hn::BitCast(doubles, a), hn::BitCast(doubles, b)));
        } else {
            return hn::Min(a, b);
        }
    }

    static HWY_INLINE void Order(Vector& low, Vector& high) {
        const Vector lesser = Lesser(low, high);
        if constexpr (!kAsDoubles) {
            high = hn::Max(low, high);
        } else if constexpr (HWY_TARGET == HWY_AVX3) {
            // It is one instruction too, and more ports run it than run a maximum of doubles.
            high = hn::Xor3(low, high, lesser);
        } else {
            const hn::RebindToFloat<D> doubles;
            high = hn::BitCast(D{}, hn::Max(hn::BitCast(doubles, low), hn::BitCast(doubles, high)));
        }
        low = lesser;
    }

    // The steps are spelt out at compile time, so that the block stays in registers.
    template <Pairs (*kMakePairs)(int), int kHeight>
    static HWY_INLINE void Apply(Block<kHeight>& block) {
        constexpr Pairs kPairs = kMakePairs(kHeight);
        ApplySteps<kMakePairs>(block, std::make_index_sequence<kPairs.count>());
    }

    template <Pairs (*kMakePairs)(int), int kHeight, std::size_t... kSteps>
    static HWY_INLINE void ApplySteps([[maybe_unused]] Block<kHeight>& block,
                                      std::index_sequence<kSteps...>) {
        [[maybe_unused]] static constexpr Pairs kPairs = kMakePairs(kHeight);
        (Order(block[kPairs.list[kSteps].first], block[kPairs.list[kSteps].second]), ...);
    }

    template <int kHeight>
    static HWY_INLINE void Load(Block<kHeight>& block, const Word* table, std::int64_t pitch = kWidth) {
#pragma GCC unroll 16
        for (int i = 0; i < kHeight; ++i) block[i] = hn::LoadU(D{}, table + i * pitch);
    }

    template <int kHeight>
    static HWY_INLINE void Store(const Block<kHeight>& block, Word* table, std::int64_t pitch = kWidth) {
#pragma GCC unroll 16
        for (int i = 0; i < kHeight; ++i) hn::StoreU(block[i], D{}, table + i * pitch);
    }

    template <Pairs (*kMakePairs)(int), int kHeight>
    static HWY_INLINE void ApplyInPlace(Word* table, std::int64_t pitch = kWidth) {
        Block<kHeight> block;
        Load(block, table, pitch);
        Apply<kMakePairs>(block);
        Store(block, table, pitch);
    }

    // Lane j meets lane j ^ flips of another vector, and the lower of the two lanes gets the lesser word.
    class Crossing {
    public:
        HWY_INLINE explicit Crossing(Word flips)
            : partners_(hn::IndicesFromVec(Halves{}, hn::Xor(hn::Iota(Halves{}, 0), InHalves(flips)))),
              isUpper_(hn::TestBit(hn::Iota(D{}, 0), hn::Set(D{}, std::bit_floor(flips)))) {}

        HWY_INLINE Vector Swap(Vector v) const {
            return hn::BitCast(D{}, hn::TableLookupLanes(hn::BitCast(Halves{}, v), partners_));
        }

        // Returns what the other vector gets, with its lanes swapped.
        HWY_INLINE Vector Meet(Vector& own, Vector other) const {
            Vector lesser = own;
            Vector greater = Swap(other);
            Order(lesser, greater);
            own = hn::IfThenElse(isUpper_, greater, lesser);
            return hn::IfThenElse(isUpper_, lesser, greater);
        }

    private:
        // AVX2 permutes only 32-bit lanes by a table.
        using Halves = hn::ScalableTag<std::uint32_t>;
        static HWY_INLINE hn::Vec<Halves> InHalves(Word flips) {
            return hn::Set(Halves{}, static_cast<std::uint32_t>(flips * sizeof(Word) / 4));
        }

        decltype(hn::IndicesFromVec(Halves{}, hn::Zero(Halves{}))) partners_;
        hn::Mask<D> isUpper_;
    };

    // The steps between lanes of a bitonic merge, which joins two sorted runs into one of so many columns.
    // The block is a table, or as many vectors from its top as from its bottom.
    template <int kHeight>
    static HWY_INLINE void MergeAcross([[maybe_unused]] Block<kHeight>& block,
                                       [[maybe_unused]] Word columns) {
        if constexpr (kWidth > 1) {
            const Crossing mirror(columns - 1);
#pragma GCC unroll 8
            for (int i = 0; i < (kHeight + 1) / 2; ++i) {
                const Vector facing = mirror.Meet(block[i], block[kHeight - 1 - i]);
                if (kHeight > 1) block[kHeight - 1 - i] = mirror.Swap(facing);
            }
            for (Word distance = columns / 4; distance > 0; distance /= 2) {
                const Crossing halves(distance);
#pragma GCC unroll 16
                for (int i = 0; i < kHeight; ++i) halves.Meet(block[i], block[i]);
            }
        }
    }

    template <int kHeight>
    static HWY_INLINE void SortHeld(Word* table) {
        Block<kHeight> block;
        Load(block, table);
        Apply<SortingPairs>(block);
        for (Word columns = 2; columns <= kWidth; columns *= 2) {
            MergeAcross(block, columns);
            Apply<HalvingPairs>(block);
        }
        Store(block, table);
    }

    template <int kHeight>
    static HWY_INLINE void KeepLeastHeld(Word* best, bool isEmpty, const Word* tables, std::int64_t count) {
        Block<kHeight> kept;
        Load(kept, isEmpty ? tables : best);
        if (isEmpty) Apply<SortingPairs>(kept);
        for (std::int64_t table = isEmpty ? 1 : 0; table < count; ++table) {
            Block<kHeight> block;
            Load(block, tables + table * kHeight * kWidth);
            Apply<SortingPairs>(block);
#pragma GCC unroll 16
            for (int i = 0; i < kHeight; ++i) kept[i] = Lesser(kept[i], block[kHeight - 1 - i]);
            Apply<HalvingPairs>(kept);
        }
        Store(kept, best);
    }

    // These two recurse, so that most of their steps run in the nearest cache. `height` is at least kHeld.
    static HWY_NOINLINE void SortColumns(Word* table, std::int64_t height) {
        if (height == kHeld) return ApplyInPlace<SortingPairs, kHeld>(table);
        Word* const middle = table + height / 2 * kWidth;
        for (Word* half : {table, middle}) SortColumns(half, height / 2);
        for (std::int64_t i = 0; i < height / 2; ++i) {
            Word* const low = middle - (i + 1) * kWidth;
            ApplyInPlace<HalvingPairs, 2>(low, (2 * i + 1) * kWidth);
        }
        for (Word* half : {table, middle}) HalveColumns(half, height / 2);
    }

    static HWY_NOINLINE void HalveColumns(Word* table, std::int64_t height) {
        if (height == kHeld) return ApplyInPlace<HalvingPairs, kHeld>(table);
        WithHeight<kSpread>(std::min<std::int64_t>(kSpread, height / kHeld), [&](auto parts) HWY_ATTR {
            const std::int64_t partWords = height / parts * kWidth;
            for (std::int64_t i = 0; i < partWords; i += kWidth)
                ApplyInPlace<HalvingPairs, parts>(table + i, partWords);
            for (int part = 0; part < parts; ++part) HalveColumns(table + part * partWords, height / parts);
        });
    }
};

}  // namespace kbest::select::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
