// Drawing from a whole row with no sort: what the host and the kernels share.
//
// One pass tallies the words in bins of depth. The word at any rank or position is then found by choosing its
// bin and selecting among that bin's words alone. Words that weigh 0 take no part.
#pragma once

#include "decode/sample/row_draw.h"
#include "select/order.h"

namespace kbest::sampling {

inline constexpr int kBins = 1024;
inline constexpr int kBinShift = 15;
static_assert(kBins << kBinShift == kZeroDepth);

// Of some words.
struct Tally {
    std::uint64_t mass;
    std::uint32_t count;

    KBEST_HOST_DEVICE Tally operator+(const Tally& other) const {
        return {mass + other.mass, count + other.count};
    }
};

// Names a word by its rank, or by a position in it.
struct Target {
    bool isRank;
    std::uint64_t value;

    // Whether it is one of the leading words of this tally.
    [[nodiscard]] KBEST_HOST_DEVICE bool IsIn(const Tally& leading) const {
        return value < (isRank ? leading.count : leading.mass);
    }
};

// A logit and its word in one integer. The greater ranks first, and no two of a row are equal.
KBEST_HOST_DEVICE inline std::uint64_t KeyOf(float logit, std::uint32_t word) {
    return std::uint64_t{select::ToKey<float>(math::BitCast<std::uint32_t>(logit), {.largest = true})} << 32 |
           ~word;
}
KBEST_HOST_DEVICE inline float LogitOf(std::uint64_t key) {
    return math::BitCast<float>(
        select::FromKey<float>(static_cast<std::uint32_t>(key >> 32), {.largest = true}));
}
KBEST_HOST_DEVICE inline std::uint32_t WeightOf(std::uint64_t key, DepthGauge gauge) {
    return WeightAt(gauge.Depth(LogitOf(key)));
}

struct Located {
    std::uint64_t key;
    std::uint64_t massBefore;
};

// `all` tallies the row, and `minPMass` is that of the words that min-p keeps. `finder.Locate(target)`
// returns a Located, and `finder.MassOf(least)` the mass of the words that weigh at least that. All threads
// of a cluster call it.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Finder>
KBEST_HOST_DEVICE Drawn DrawFromWholeRow(const RowDraw& draw, Tally all, std::uint64_t minPMass,
                                         Finder& finder) {
    enum Stage : std::uint8_t { kTopK, kTopP, kDraw };
    std::uint64_t kept = all.mass;
    // A loop, so that a kernel holds one copy of Locate.
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int stage = kTopK;; ++stage) {
        std::uint64_t keptByAll = kept < minPMass ? kept : minPMass;
        if (stage == kDraw && draw.HasEpsilon()) {
            const std::uint64_t likely = finder.MassOf(draw.LeastWeightAmong(keptByAll));
            keptByAll = likely < keptByAll ? likely : keptByAll;
        }
        const Target target = stage == kTopK   ? Target{true, draw.TopK() - std::uint64_t{1}}
                              : stage == kTopP ? Target{false, draw.LastTopPPosition(kept)}
                                               : Target{false, draw.DrawnPosition(keptByAll)};
        const bool dropsNothing = target.value + 1 >= (target.isRank ? all.count : keptByAll);
        if (stage != kDraw && dropsNothing) continue;

        const Located word = finder.Locate(target);
        const std::uint32_t weight = WeightOf(word.key, draw.Gauge());
        kept = word.massBefore + weight;
        if (stage == kDraw) return {static_cast<int>(~word.key), weight, keptByAll};
    }
}

}  // namespace kbest::sampling
