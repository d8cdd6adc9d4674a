// Reads one row's settings, makes its random number and writes its results, for every device and path.
//
// A "position" is a value of the cumulative sum of the words' weights, taken in rank order. Each word covers
// as many positions as its weight. seeds.md specifies the draw.
#pragma once

#include <cmath>

#include "core/numbers.h"
#include "decode/sample/philox.h"
#include "decode/sample/problem.h"
#include "decode/sample/weight.h"

namespace kbest::sampling {

// NaN fails each of these tests.
KBEST_HOST_DEVICE inline bool IsTemperature(float value) { return value >= 0 && value <= FLT_MAX; }
KBEST_HOST_DEVICE inline bool IsProbability(float value) { return value >= 0 && value <= 1; }
KBEST_HOST_DEVICE inline bool IsFinite(float value) { return fabsf(value) <= FLT_MAX; }

using core::FloatAt;

// A row's own setting, or else the one for all.
KBEST_HOST_DEVICE inline float SettingOf(const Table& settings, std::int64_t row, float scalar) {
    return settings.IsPresent() ? core::NumberAt(settings(row)) : scalar;
}

// Decodes an entry of Problem::earlierFaults. BeamStep's stages write a FaultKind there, and the penalties
// write a Cause. Every Cause is greater than every FaultKind.
KBEST_HOST_DEVICE inline core::Cause EarlierFault(int entry) {
    if (entry == kFaultIndex) return core::Cause::kSampleBannedWord;
    return entry == kFaultScore ? core::Cause::kSampleLogit : static_cast<core::Cause>(entry);
}

struct Drawn {
    int word;
    std::uint32_t weight;
    std::uint64_t keptSum;
};

class RowDraw {
public:
    // Reads all the settings, so that the next offset may later overwrite the offset.
    KBEST_HOST_DEVICE RowDraw(const Problem& problem, std::int64_t row, float maximum)
        : problem_(problem), row_(row) {
        const std::int64_t slot = problem.slots == nullptr ? row
                                  : problem.slots[row] < 0 ? 0
                                                           : problem.slots[row];
        offset_ = IntegerOr(problem.offsets, slot, problem.offset);
        const std::uint64_t stream = problem.seeds.IsPresent() ? 0 : row;
        replays_ = problem.replays != nullptr ? problem.replays[row] : 0;
        random_ = Philox({offset_ + replays_, stream}, IntegerOr(problem.seeds, slot, problem.seed)).low;

        const float temperature = SettingOf(problem.temperatures, row, problem.temperature);
        const auto topK = static_cast<std::int64_t>(IntegerOr(problem.topKs, row, 0));
        const float topP = SettingOf(problem.topPs, row, problem.topP);
        const float minP = SettingOf(problem.minPs, row, problem.minP);
        epsilon_ = SettingOf(problem.epsilons, row, problem.epsilon);
        const int earlier = problem.earlierFaults != nullptr ? problem.earlierFaults[row] : 0;
        fault_ = !IsTemperature(temperature) ? Cause::kTemperature
                 : topK < -1                 ? Cause::kTopK
                 : !IsProbability(topP)      ? Cause::kTopP
                 : !IsProbability(minP)      ? Cause::kMinP
                 : !IsProbability(epsilon_)  ? Cause::kEpsilon
                                             : EarlierFault(earlier);
        SetMaximum(maximum);
        if (fault_ != Cause::kNone) return;
        isGreedy_ = temperature == 0;
        scaling_.scale = DepthScale(isGreedy_ ? 1 : temperature);
        topK_ = topK > 0 && topK < problem.topK ? static_cast<int>(topK) : problem.topK;
        // Both products are exact. The floors make top-p keep the best word, and min-p drop weights of 0.
        topP_ = static_cast<std::uint64_t>(fmaxf(topP * 0x1p63F, 1));
        leastWeight_ = static_cast<std::uint32_t>(fmaxf(ceilf(minP * kBestWeight), 1));
    }

    // For a kernel that reads the settings before it knows the maximum, and so gives the constructor 0.
    KBEST_HOST_DEVICE void SetMaximum(float maximum) {
        scaling_.maximum = maximum;
        if (!IsFinite(maximum)) fault_ = Cause::kSampleLogit;
    }

    // A row that is greedy or has bad data takes its best word. Only WriteBest may then be called.
    [[nodiscard]] KBEST_HOST_DEVICE bool TakesBest() const { return isGreedy_ || fault_ != Cause::kNone; }

    [[nodiscard]] KBEST_HOST_DEVICE LogitScaling Scaling() const { return scaling_; }
    [[nodiscard]] KBEST_HOST_DEVICE int TopK() const { return topK_; }
    [[nodiscard]] KBEST_HOST_DEVICE bool HasTopP() const { return topP_ < std::uint64_t{1} << 63; }
    // The least weight that min-p keeps.
    [[nodiscard]] KBEST_HOST_DEVICE std::uint32_t LeastWeight() const { return leastWeight_; }

    [[nodiscard]] KBEST_HOST_DEVICE bool HasEpsilon() const { return epsilon_ > 0; }
    // The least weight that epsilon keeps, given the sum of the weights that the other filters keep.
    [[nodiscard]] KBEST_HOST_DEVICE std::uint32_t LeastWeightAmong(std::uint64_t sum) const {
        const Wide least = (Wide{sum} * static_cast<std::uint64_t>(epsilon_ * 0x1p63F) + INT64_MAX) >> 63;
        return least < kBestWeight ? static_cast<std::uint32_t>(least) : kBestWeight;
    }

    // Top-p keeps the words that start at or before this position: the last one under topP x topKSum.
    [[nodiscard]] KBEST_HOST_DEVICE std::uint64_t LastTopPPosition(std::uint64_t topKSum) const {
        return static_cast<std::uint64_t>((Wide{topKSum} * topP_ - 1) >> 63);
    }

    // Scales a random number to a position, which is always under `keptSum`.
    [[nodiscard]] KBEST_HOST_DEVICE static std::uint64_t Position(std::uint64_t random,
                                                                  std::uint64_t keptSum) {
        return static_cast<std::uint64_t>(Wide{random} * keptSum >> 64);
    }
    [[nodiscard]] KBEST_HOST_DEVICE std::uint64_t DrawnPosition(std::uint64_t keptSum) const {
        return Position(random_, keptSum);
    }

    KBEST_HOST_DEVICE void WriteBest() const {
        WriteBest(problem_.candidateWords[row_ * problem_.CandidateCount()]);
    }
    KBEST_HOST_DEVICE void WriteBest(int word) const {
        problem_.faults.Settle(row_, fault_);
        WriteWord(word);
        if (problem_.logProbs.IsPresent()) LogProb() = fault_ != Cause::kNone ? NAN : 0;
    }

    KBEST_HOST_DEVICE void WriteDrawn(const Drawn& drawn) const {
        const auto [word, weight, keptSum] = drawn;
        problem_.faults.Settle(row_, Cause::kNone);
        WriteWord(word);
        // It comes from the other words' weights, so that it does not round to 0 for an almost certain word.
        if (problem_.logProbs.IsPresent())
            LogProb() = 0 - log1pf(static_cast<float>(keptSum - weight) / static_cast<float>(weight));
    }

private:
    using Cause = core::Cause;
    using Wide = __uint128_t;

    KBEST_HOST_DEVICE static std::uint64_t IntegerOr(const Table& setting, std::int64_t row,
                                                     std::uint64_t scalar) {
        if (!setting.IsPresent()) return scalar;
        return setting.type == X_UINT32 ? setting(row).At<std::uint32_t>() : setting(row).Get();
    }
    [[nodiscard]] KBEST_HOST_DEVICE float& LogProb() const { return problem_.logProbs(row_).At<float>(); }

    KBEST_HOST_DEVICE void WriteWord(int word) const {
        problem_.words(row_).SetIndex(0, word);
        if (problem_.replays != nullptr) problem_.replays[row_] = replays_ + 1;
        problem_.nextOffsets(row_).Set(0, static_cast<std::int64_t>(offset_ + 1));
        if (!problem_.modelLogProbs.IsPresent()) return;
        const beam::Normaliser normaliser = problem_.normalisers[row_];
        problem_.modelLogProbs(row_).At<float>() =
            (FloatAt(problem_.modelLogits(row_), word) - normaliser.maximum) - normaliser.logSum;
    }

    const Problem& problem_;
    std::int64_t row_;
    std::uint64_t offset_ = 0;
    std::uint64_t replays_ = 0;
    std::uint64_t random_ = 0;
    LogitScaling scaling_{};
    int topK_ = 1;
    std::uint64_t topP_ = 0;  // in units of 2^-63
    std::uint32_t leastWeight_ = 1;
    float epsilon_ = 0;
    bool isGreedy_ = false;
    Cause fault_ = Cause::kNone;
};

}  // namespace kbest::sampling
