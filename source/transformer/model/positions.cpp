// Each table is computed in the precision that its family's own code uses, since a model was trained on
// those roundings.
#include "transformer/model/positions.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace kbest::transformer {
namespace {

constexpr double kLongestWave = 10000;

// Fills one column of sines, and unless it is past the row's end, the cosines' column `apart` further on.
template <class Real>
void FillWave(std::vector<float>& table, const StackSpec& stack, std::int64_t width, std::int64_t column,
              std::int64_t apart, Real frequency) {
    for (std::int64_t row = 0; row < stack.maxPositions; ++row) {
        const Real angle = static_cast<Real>(stack.positionOffset + row) * frequency;
        float* const items = &table[row * width + column];
        items[0] = static_cast<float>(std::sin(angle));
        if (column + apart < width) items[apart] = static_cast<float>(std::cos(angle));
    }
}

// Near distances have a bucket each, and the other buckets grow geometrically up to the reach.
int BucketOf(int distance, int buckets, int reach) {
    const int exact = buckets / 2;
    if (distance < exact) return distance;
    if (distance >= reach) return buckets - 1;
    const float share = std::log(static_cast<float>(distance) / static_cast<float>(exact)) /
                        static_cast<float>(std::log(static_cast<double>(reach) / exact));
    return std::min(exact + static_cast<int>(share * static_cast<float>(buckets - exact)), buckets - 1);
}

}  // namespace

std::vector<float> Sinusoids(const StackSpec& stack, std::int64_t width) {
    std::vector<float> table(stack.maxPositions * width);
    if (stack.positions == Positions::MarianSinusoids) {
        const std::int64_t sines = (width + 1) / 2;
        for (std::int64_t i = 0; i < sines; ++i)
            FillWave(table, stack, width, i, sines,
                     std::pow(kLongestWave, static_cast<double>(-2 * i) / static_cast<double>(width)));
        return table;
    }
    // With an odd width, the last column stays 0.
    const std::int64_t sines = width / 2;
    const auto decay = static_cast<float>(std::log(kLongestWave) / static_cast<double>(sines - 1));
    for (std::int64_t i = 0; i < sines; ++i)
        FillWave(table, stack, width, i, sines, std::exp(static_cast<float>(i) * -decay));
    return table;
}

std::vector<int> DistanceBuckets(const StackSpec& stack, bool looksAhead) {
    const auto reach = static_cast<int>(stack.relativeReach);
    const auto oneSide = static_cast<int>(stack.relativeBuckets / (looksAhead ? 2 : 1));
    std::vector<int> buckets;
    for (int distance = -reach; distance <= reach; ++distance) {
        const int first = looksAhead && distance > 0 ? oneSide : 0;
        buckets.push_back(first + BucketOf(std::abs(distance), oneSide, reach));
    }
    return buckets;
}

}  // namespace kbest::transformer
