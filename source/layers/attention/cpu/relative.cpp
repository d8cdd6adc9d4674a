#include "layers/attention/cpu/relative.h"

#include <algorithm>

#include "core/float_runs.h"
#include "core/numbers.h"

namespace kbest::attention::cpu {
namespace {

void RepeatEnds(float* terms, int count) {
    std::fill_n(terms - kMostLanes, kMostLanes, terms[0]);
    std::fill_n(terms + count, kMostLanes, terms[count - 1]);
}

int ClampDistance(std::int64_t distance, int least, int most) {
    return static_cast<int>(std::clamp<std::int64_t>(distance, least, most));
}

}  // namespace

RelativeTables::RelativeTables(core::Stages& stages, const Problem& problem, int width)
    : problem_(problem), width_(width) {
    const std::int64_t distances = 2 * std::int64_t{problem.relative.reach} + 1;
    stride_ = distances + 2 * kMostLanes;
    if (problem.relative.bias.IsPresent()) bias_ = stages.NewArray<float>(problem.heads * stride_);
    if (problem.relative.keys.IsPresent()) keys_ = stages.NewArray<float>(distances * width);
}

void RelativeTables::Fill() {
    if (bias_ == nullptr && keys_ == nullptr) return;
    const Relative& relative = problem_.relative;
    for (std::int64_t row = 0; row < problem_.queries.outer; ++row) {
        const Span& span = problem_.spans[row];
        if (span.count == 0) continue;
        const std::int64_t toFirst = -std::int64_t{span.position};
        least_ = std::min(least_, ClampDistance(toFirst, -relative.reach, 0));
        most_ = std::max(most_, ClampDistance(toFirst + span.count - 1, 0, relative.reach));
    }

    const int count = most_ - least_ + 1;
    for (int i = 0; i < count; ++i) {
        const int entry = least_ + i + relative.reach;
        const int row = relative.buckets != nullptr ? relative.buckets[entry] : entry;
        for (int head = 0; bias_ != nullptr && head < problem_.heads; ++head)
            BiasOf(head)[i] = core::FloatAt(relative.bias(row), head);
        if (keys_ == nullptr) continue;
        const core::Row key = relative.keys(row);
        float* const padded = keys_ + std::int64_t{i} * width_;
        core::WidenRun(key.type, key.Bytes(0), key.stride, problem_.headWidth, padded);
        std::fill(padded + problem_.headWidth, padded + width_, 0.0F);
    }
    for (int head = 0; bias_ != nullptr && head < problem_.heads; ++head) RepeatEnds(BiasOf(head), count);
}

// The query meets each relative key once, however many positions share it.
Terms RelativeTables::WithKeys(const Kernels& kernels, int head, float* query, std::int64_t distance,
                               int count, float* room) const {
    const int least = ClampDistance(distance, least_, most_);
    const int most = ClampDistance(distance + count - 1, least_, most_);
    float* const terms = room + kMostLanes;
    for (int first = least; first <= most; first += kTilePositions) {
        Tile tile{
            {}, std::min(kTilePositions, most - first + 1), width_, 1, 1, 1, query, terms + (first - least),
            0};
        for (int i = 0; i < kTilePositions; ++i)
            tile.positions[i] = keys_ + std::int64_t{std::min(first + i, most) - least_} * width_;
        kernels.onFloats.score(tile);
    }
    if (bias_ != nullptr) {
        const float* const bias = BiasOf(head) + (least - least_);
        for (int i = 0; i <= most - least; ++i) terms[i] += bias[i];
    }
    RepeatEnds(terms, most - least + 1);
    return {terms, least, most};
}

}  // namespace kbest::attention::cpu
