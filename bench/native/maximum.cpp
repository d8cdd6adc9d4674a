#include "maximum.h"

#include <algorithm>
#include <limits>

#include "core/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "maximum.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace kbest::bench::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
double MaximumOf(const void* data, std::int64_t begin, std::int64_t end) {
    const hn::ScalableTag<T> d;
    constexpr auto kLanes = static_cast<std::int64_t>(hn::MaxLanes(d));
    const T* items = static_cast<const T*>(data);
    auto first = hn::Set(d, std::numeric_limits<T>::lowest());
    auto second = first;
    std::int64_t i = begin;
    for (; i + 8 * kLanes <= end; i += 8 * kLanes) {
        const T* at = items + i;
        first =
            hn::Max(first, hn::Max(hn::Max(hn::LoadU(d, at), hn::LoadU(d, at + kLanes)),
                                   hn::Max(hn::LoadU(d, at + 2 * kLanes), hn::LoadU(d, at + 3 * kLanes))));
        at += 4 * kLanes;
        second =
            hn::Max(second, hn::Max(hn::Max(hn::LoadU(d, at), hn::LoadU(d, at + kLanes)),
                                    hn::Max(hn::LoadU(d, at + 2 * kLanes), hn::LoadU(d, at + 3 * kLanes))));
    }
    T lanes[kLanes];
    hn::StoreU(hn::Max(first, second), d, lanes);
    T best = *std::max_element(lanes, lanes + kLanes);
    for (; i < end; ++i) best = std::max(best, items[i]);
    return best;
}

double RangeMaximum(const void* items, std::int64_t begin, std::int64_t end, int size) {
    if (size == 1) return MaximumOf<std::int8_t>(items, begin, end);
    if (size == 2) return MaximumOf<std::int16_t>(items, begin, end);
    return size == 4 ? MaximumOf<float>(items, begin, end) : MaximumOf<double>(items, begin, end);
}

}  // namespace kbest::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kbest::bench {

HWY_EXPORT(RangeMaximum);

double Maximum(const void* items, std::int64_t count, int size, int threads) {
    if (threads == 1) return HWY_DYNAMIC_DISPATCH(RangeMaximum)(items, 0, count, size);
    // Shares are whole cache lines.
    const std::int64_t share = (count / threads / 64 + 1) * 64;
    double best = std::numeric_limits<double>::lowest();
#pragma omp parallel for num_threads(threads) schedule(static) reduction(max : best)
    for (std::int64_t begin = 0; begin < count; begin += share) {
        best = std::max(
            best, HWY_DYNAMIC_DISPATCH(RangeMaximum)(items, begin, std::min(count, begin + share), size));
    }
    return best;
}

}  // namespace kbest::bench
#endif
