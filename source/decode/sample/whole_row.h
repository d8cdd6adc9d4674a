// Draws from a whole row without sorting it. The host and the kernels share this part.
//
// One pass makes a histogram of the words' depths. The word at any rank or position is then found by choosing
// its bin and selecting among that bin's words alone. Words that weigh 0 take no part.
#pragma once

#include "decode/sample/row_draw.h"
#include "select/order.h"

namespace kbest::sampling {

inline constexpr int kBins = 1024;
inline constexpr int kBinShift = 15;
static_assert(kBins << kBinShift == kZeroDepth);

// The sum of the weights of a set of words, and their number.
struct Totals {
    std::uint64_t sum;
    std::uint32_t count;

    KBEST_HOST_DEVICE Totals operator+(const Totals& other) const {
        return {sum + other.sum, count + other.count};
    }
};

// The word to select: the one with this rank, or the one that covers this position.
struct Target {
    bool isRank;
    std::uint64_t value;

    // Whether that word is among the row's best words that have these totals.
    [[nodiscard]] KBEST_HOST_DEVICE bool IsIn(const Totals& leading) const {
        return value < (isRank ? leading.count : leading.sum);
    }
};

// A logit and its word in one integer. A greater key ranks first, and no two keys of a row are equal.
KBEST_HOST_DEVICE inline std::uint64_t KeyOf(float logit, std::uint32_t word) {
    return std::uint64_t{select::ToKey<float>(math::BitCast<std::uint32_t>(logit), {.largest = true})} << 32 |
           ~word;
}
KBEST_HOST_DEVICE inline float LogitOf(std::uint64_t key) {
    return math::BitCast<float>(
        select::FromKey<float>(static_cast<std::uint32_t>(key >> 32), {.largest = true}));
}
KBEST_HOST_DEVICE inline std::uint32_t WeightOf(std::uint64_t key, LogitScaling scaling) {
    return WeightAt(scaling.Depth(LogitOf(key)));
}

struct Selected {
    std::uint64_t key;
    std::uint64_t sumBefore;
};

// Finds where each filter cuts the row, and then the drawn word. `all` has the row's totals, and `minPSum`
// sums the weights that min-p keeps. `selector.Select(target)` returns a Selected, and
// `selector.SumWeightsFrom(least)` sums the weights that are at least `least`. On a GPU, all threads of a
// cluster call this.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Selector>
KBEST_HOST_DEVICE Drawn DrawFromWholeRow(const RowDraw& draw, Totals all, std::uint64_t minPSum,
                                         Selector& selector) {
    enum Step : std::uint8_t { kTopK, kTopP, kDraw };
    std::uint64_t kept = all.sum;
    // The steps form a loop so that a kernel holds only one copy of Select.
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int step = kTopK;; ++step) {
        std::uint64_t keptByAll = kept < minPSum ? kept : minPSum;
        if (step == kDraw && draw.HasEpsilon()) {
            const std::uint64_t likely = selector.SumWeightsFrom(draw.LeastWeightAmong(keptByAll));
            keptByAll = likely < keptByAll ? likely : keptByAll;
        }
        const Target target = step == kTopK   ? Target{true, draw.TopK() - std::uint64_t{1}}
                              : step == kTopP ? Target{false, draw.LastTopPPosition(kept)}
                                              : Target{false, draw.DrawnPosition(keptByAll)};
        const bool dropsNothing = target.value + 1 >= (target.isRank ? all.count : keptByAll);
        if (step != kDraw && dropsNothing) continue;

        const Selected word = selector.Select(target);
        const std::uint32_t weight = WeightOf(word.key, draw.Scaling());
        kept = word.sumBefore + weight;
        if (step == kDraw) return {static_cast<int>(~word.key), weight, keptByAll};
    }
}

}  // namespace kbest::sampling
