// The tables of positions that a model computes for itself.
#pragma once

#include <kbest/model.h>

#include <vector>

namespace kbest::transformer {

// [maxPositions, width], for either kind of sinusoids. Row 0 is the first token's, whatever the offset.
std::vector<float> Sinusoids(const StackSpec& stack, std::int64_t width);

// T5's bucket for each distance from -relativeReach to relativeReach. A decoder never looks ahead, so all its
// buckets are for earlier tokens.
std::vector<int> DistanceBuckets(const StackSpec& stack, bool looksAhead);

}  // namespace kbest::transformer
