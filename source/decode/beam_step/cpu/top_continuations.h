// Keeps the best k of the continuations that it is offered, in any order.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>

namespace kbest::beam::cpu {

inline constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

struct Continuation {
    float score;  // never NaN
    int beam;
    float x;
    int word;
};

inline constexpr auto kBeats = [](const Continuation& a, const Continuation& b) {
    if (a.score != b.score) return a.score > b.score;
    if (a.beam != b.beam) return a.beam < b.beam;
    return a.x != b.x ? a.x > b.x : a.word < b.word;
};

class TopContinuations {
public:
    // A full buffer is cut down to k items, so an offer costs constant time on average whatever k is.
    static std::int64_t Capacity(std::int64_t k) { return 2 * k; }

    TopContinuations(Continuation* storage, int k) : items_(storage), k_(k) {}

    // A continuation that does not beat this one is not among the best k.
    [[nodiscard]] const Continuation& Bound() const { return bound_; }

    // Returns whether it beat the bound.
    bool Offer(const Continuation& item) {
        if (!kBeats(item, bound_)) return false;
        items_[count_++] = item;
        if (count_ == Capacity(k_)) Shrink();
        return true;
    }

    // Raises the bound to the k-th best so far, if enough items have arrived to be worth a partial sort.
    void Tighten() {
        if (count_ > k_ + k_ / 8 || (count_ >= k_ && bound_.beam == kNoBeam)) Shrink();
    }

    // At least k must have been offered.
    std::span<const Continuation> Sorted() {
        Shrink();
        std::sort(items_, items_ + k_, kBeats);
        return {items_, items_ + k_};
    }

private:
    static constexpr int kNoBeam = std::numeric_limits<int>::max();

    void Shrink() {
        std::nth_element(items_, items_ + k_ - 1, items_ + count_, kBeats);
        bound_ = items_[k_ - 1];
        count_ = k_;
    }

    Continuation* items_;
    std::int64_t k_;
    std::int64_t count_ = 0;
    Continuation bound_{kMinusInfinity, kNoBeam, kMinusInfinity, 0};
};

}  // namespace kbest::beam::cpu
