// The relative bias and the relative keys of one call, rearranged by distance so that vectors can add them.
#pragma once

#include "layers/attention/cpu/kernels.h"
#include "layers/attention/stage.h"

namespace kbest::attention::cpu {

class RelativeTables {
public:
    // Takes its scratch. `width` is a head's, padded to whole vectors.
    RelativeTables(core::Stages& stages, const Problem& problem, int width);

    // Fills in only the distances that the spans need, which early in a translation are few.
    void Fill();

    // The floats that TermsOf needs as its room.
    [[nodiscard]] std::int64_t RoomItems() const { return keys_ != nullptr ? stride_ : 0; }
    // For the `count` keys from `distance` on. The query is already scaled.
    Terms TermsOf(const Kernels& kernels, int head, float* query, std::int64_t distance, int count,
                  float* room) const {
        if (keys_ != nullptr) return WithKeys(kernels, head, query, distance, count, room);
        return {bias_ != nullptr ? BiasOf(head) : nullptr, least_, most_};
    }

private:
    Terms WithKeys(const Kernels& kernels, int head, float* query, std::int64_t distance, int count,
                   float* room) const;
    [[nodiscard]] float* BiasOf(int head) const { return bias_ + head * stride_ + kMostLanes; }

    const Problem& problem_;
    int width_;
    std::int64_t stride_;  // of a row of terms
    // Both start at the distance `least_`, and are null if the call lacks them.
    float* bias_ = nullptr;  // a row of terms for each head
    float* keys_ = nullptr;  // a padded key for each distance
    int least_ = 0;
    int most_ = 0;
};

}  // namespace kbest::attention::cpu
