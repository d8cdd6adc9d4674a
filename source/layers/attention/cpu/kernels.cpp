// Compiles the kernels for each Highway target, and picks among them at run time.
#include "layers/attention/cpu/kernels.h"

#include <algorithm>
#include <cmath>

#include "core/prefetch.h"
#include "core/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/attention/cpu/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/math/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::attention::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
namespace floats = math::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
constexpr Tag kTag;
constexpr int kLanes = HWY_LANES(float);
static_assert(kLanes <= kMostLanes);
// The sums that fit in the registers beside their operands.
constexpr int kMostSums = HWY_TARGET == HWY_AVX3 ? 16 : 8;

// GCC would load a vector again for each of two uses, which leaves AVX2's loop waiting for its loads.
HWY_INLINE Vector LoadOnce(const float* items) {
    Vector loaded = hn::LoadU(kTag, items);
#if HWY_TARGET == HWY_AVX2
    asm("" : "+x"(loaded.raw));
#endif
    return loaded;
}

template <class Item>
HWY_INLINE Vector LoadItems(const void* position, std::int64_t first) {
    return floats::LoadFloats(kTag, static_cast<const Item*>(position) + first);
}

// A dot product starts as a vector of partial sums. `a` and `b` each hold those of kKeys keys, with key i in
// lanes i, i + kKeys, and so on. This adds pairs of them, so that one vector holds the keys of both.
template <int kKeys, class D>
HWY_INLINE Vector Join([[maybe_unused]] D d, Vector a, [[maybe_unused]] Vector b) {
#if HWY_TARGET == HWY_SCALAR
    return a;
#else
    if constexpr (kKeys == 1) {
        return hn::Add(hn::InterleaveLower(d, a, b), hn::InterleaveUpper(d, a, b));
    } else if constexpr (kKeys == 2) {
        const hn::Repartition<std::uint64_t, D> pairs;
        const auto first = hn::BitCast(pairs, a);
        const auto second = hn::BitCast(pairs, b);
        return hn::Add(hn::BitCast(d, hn::InterleaveLower(pairs, first, second)),
                       hn::BitCast(d, hn::InterleaveUpper(pairs, first, second)));
    } else if constexpr (kKeys == 4) {
        return hn::Add(hn::OddEvenBlocks(b, a), hn::SwapAdjacentBlocks(hn::OddEvenBlocks(a, b)));
    } else {
        return hn::Add(hn::ConcatLowerLower(d, b, a), hn::ConcatUpperUpper(d, b, a));
    }
#endif
}

// Joins neighbours until each query has one vector.
template <int kKeys, int kCount>
HWY_INLINE Vector JoinAll(const Vector* sums) {
    if constexpr (kCount == 1) {
        return sums[0];
    } else {
        return Join<kKeys * kCount / 2>(kTag, JoinAll<kKeys, kCount / 2>(sums),
                                        JoinAll<kKeys, kCount / 2>(sums + kCount / 2));
    }
}

// Each query's products with kKeys keys, laid out as for Join. Only the first `count` keys matter.
template <class Item, int kQueries, int kKeys>
HWY_INLINE void MultiplyKeys(const float* queries, const void* const* keys, int count, std::int64_t head,
                             std::int64_t width, Vector (&products)[kQueries]) {
    if constexpr (kKeys > 4 || kQueries * kKeys > kMostSums) {
        constexpr int kHalf = kKeys / 2;
        Vector later[kQueries];
        MultiplyKeys<Item, kQueries, kHalf>(queries, keys, count, head, width, products);
        for (Vector& product : later) product = hn::Zero(kTag);
        if (count > kHalf)
            MultiplyKeys<Item, kQueries, kHalf>(queries, keys + kHalf, count - kHalf, head, width, later);
        for (int query = 0; query < kQueries; ++query)
            products[query] = Join<kHalf>(kTag, products[query], later[query]);
    } else {
        Vector sums[kQueries][kKeys];
        for (auto& ofQuery : sums) {
            for (Vector& sum : ofQuery) sum = hn::Zero(kTag);
        }
        std::int64_t i = 0;
        do {
            Vector items[kKeys];
            for (int key = 0; key < kKeys; ++key) items[key] = LoadItems<Item>(keys[key], head + i);
            for (int query = 0; query < kQueries; ++query) {
                const Vector own = LoadOnce(queries + query * width + i);
                for (int key = 0; key < kKeys; ++key)
                    sums[query][key] = hn::MulAdd(own, items[key], sums[query][key]);
            }
        } while ((i += kLanes) < width);
        for (int query = 0; query < kQueries; ++query) products[query] = JoinAll<1, kKeys>(sums[query]);
    }
}

// One key head's share of a tile, for a few of its queries.
struct Part {
    float* vectors;
    float* scores;
    std::int64_t head;  // in items, from a position's address
};

template <class Item, int kQueries>
struct Scoring {
    static HWY_INLINE void Run(const Tile& tile, const Part& part) {
        const int count = tile.positionCount;
        const std::int64_t stride = tile.scoreStride;
        for (int first = 0; first < count; first += kLanes) {
            Vector scores[kQueries];
            MultiplyKeys<Item, kQueries, kLanes>(part.vectors, tile.positions + first, count - first,
                                                 part.head, tile.width, scores);
            for (int query = 0; query < kQueries; ++query)
                hn::StoreU(scores[query], kTag, part.scores + query * stride + first);
        }
    }
};

template <class Item, int kQueries>
struct Mixing {
    // Takes the head from item `first` on, kVectors at a time, and what is left in narrower steps.
    template <int kVectors = (kQueries > 2 ? kMostSums / 4 : 8 / kQueries)>
    static HWY_INLINE void Run(const Tile& tile, const Part& part, int first = 0) {
        for (; first + kVectors * kLanes <= tile.width; first += kVectors * kLanes)
            AddValues<kVectors>(tile, part.scores, part.head + first, part.vectors + first);
        if constexpr (kVectors > 1) Run<(kVectors > 4 ? 4 : 1)>(tile, part, first);
    }

    template <int kVectors>
    static HWY_INLINE void AddValues(const Tile& tile, const float* weights, std::int64_t first,
                                     float* totals) {
        const std::int64_t width = tile.width;
        Vector sums[kQueries][kVectors];
        for (int query = 0; query < kQueries; ++query) {
            for (int i = 0; i < kVectors; ++i)
                sums[query][i] = hn::LoadU(kTag, totals + query * width + i * kLanes);
        }
        std::int64_t position = 0;
        do {
            Vector values[kVectors];
            for (int i = 0; i < kVectors; ++i)
                values[i] = LoadItems<Item>(tile.positions[position], first + i * kLanes);
            for (int query = 0; query < kQueries; ++query) {
                const Vector weight = hn::Set(kTag, weights[query * tile.scoreStride + position]);
                for (int i = 0; i < kVectors; ++i)
                    sums[query][i] = hn::MulAdd(weight, values[i], sums[query][i]);
            }
        } while (++position < tile.positionCount);
        for (int query = 0; query < kQueries; ++query) {
            for (int i = 0; i < kVectors; ++i)
                hn::StoreU(sums[query][i], kTag, totals + query * width + i * kLanes);
        }
    }
};

// Each key head asks for a few of the next tile's positions, in whole runs.
template <class Item>
HWY_INLINE void LookAhead(const Tile& tile, int head) {
    if (tile.next == nullptr) return;
    const std::int64_t bytes = std::int64_t{tile.keyHeads} * tile.width * sizeof(Item);
    for (int i = head; i < tile.next->positionCount; i += tile.keyHeads)
        core::Prefetch(tile.next->positions[i], 0, bytes);
}

// Gives Step the queries from `first` on, kQueries at a time, and what is left in smaller groups.
template <template <class, int> class Step, class Item, int kQueries = kTileQueries>
HWY_NOINLINE void RunQueries(const Tile& tile, int first) {
    for (; first + kQueries <= tile.queries; first += kQueries) {
        for (std::int64_t head = 0; head < tile.keyHeads; ++head) {
            if (first == 0) LookAhead<Item>(tile, static_cast<int>(head));
            const std::int64_t query = head * tile.headQueries + first;
            Step<Item, kQueries>::Run(tile, {tile.vectors + query * tile.width,
                                             tile.scores + query * tile.scoreStride, head * tile.width});
        }
    }
    if constexpr (kQueries > 1) {
        if (first < tile.queries) RunQueries<Step, Item, kQueries / 2>(tile, first);
    }
}

template <template <class, int> class Step, class Item>
void RunTile(const Tile& tile) {
    RunQueries<Step, Item>(tile, 0);
}

template <class Item>
constexpr TileKernels kTileKernels{RunTile<Scoring, Item>, RunTile<Mixing, Item>};

void Scale(const float* from, int count, float factor, float* to) {
    int i = 0;
    for (; i + kLanes <= count; i += kLanes)
        hn::StoreU(hn::Mul(hn::LoadU(kTag, from + i), hn::Set(kTag, factor)), kTag, to + i);
    for (; i < count; ++i) to[i] = from[i] * factor;
}

// The lanes past the last score become -inf, so that Weigh can take whole vectors. What Max makes of a NaN
// does not matter, since that score's weight is NaN in any case.
float AddTerms(float* scores, int count, const Terms& terms, std::int64_t distance) {
    const Vector masked = hn::Set(kTag, -INFINITY);
    const float* const table = terms.atLeast;
    const std::int64_t last = terms.most - terms.least;
    Vector greatest = masked;
    for (int i = 0; i < count; i += kLanes) {
        Vector sums = hn::LoadU(kTag, scores + i);
        if (table != nullptr) {
            const auto entry = std::clamp<std::int64_t>(distance + i - terms.least, -kLanes, last);
            sums = hn::Add(sums, hn::LoadU(kTag, table + entry));
        }
        if (count - i < kLanes) sums = hn::IfThenElse(hn::FirstN(kTag, count - i), sums, masked);
        hn::StoreU(sums, kTag, scores + i);
        greatest = hn::Max(greatest, sums);
    }
    return hn::GetLane(hn::MaxOfLanes(kTag, greatest));
}

float Weigh(float* scores, int count, float greatest) {
    Vector total = hn::Zero(kTag);
    for (int i = 0; i < count; i += kLanes) {
        const Vector weights =
            floats::FastExp(kTag, hn::Sub(hn::LoadU(kTag, scores + i), hn::Set(kTag, greatest)));
        hn::StoreU(weights, kTag, scores + i);
        total = hn::Add(total, weights);
    }
    return hn::GetLane(hn::SumOfLanes(kTag, total));
}

const Kernels& ChooseKernels() {
    static constexpr Kernels kKernels{kLanes,   Scale, kTileKernels<float>, kTileKernels<BFloat16>,
                                      AddTerms, Weigh};
    return kKernels;
}

}  // namespace kbest::attention::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KBEST_DISPATCH_TO_BEST_TARGET(kbest::attention::cpu, ChooseKernels)
#endif
