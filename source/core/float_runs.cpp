#include "core/float_runs.h"

#include "core/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/float_runs.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/math/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::core::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
namespace floats = math::HWY_NAMESPACE;

constexpr int kLanes = HWY_LANES(float);

template <class From, class To>
HWY_INLINE void ConvertVector(const From* from, To* to) {
    const hn::ScalableTag<float> d;
    floats::StoreFloats(floats::LoadFloats(d, from), d, to);
}

template <class From, class To>
void Convert(const From* from, To* to, std::int64_t length) {
    if (length >= kLanes) {
        // The two never overlap, so the last vector may repeat some of the one before.
        const std::int64_t last = length - kLanes;
        for (std::int64_t i = 0; i < last; i += kLanes) ConvertVector(from + i, to + i);
        return ConvertVector(from + last, to + last);
    }
    const auto count = static_cast<int>(length);
    From padded[kLanes];
    To converted[kLanes];
    for (int i = 0; i < kLanes; ++i) padded[i] = i < count ? from[i] : From{};
    ConvertVector(padded, converted);
    for (int i = 0; i < kLanes; ++i) {
        if (i < count) to[i] = converted[i];
    }
}

const Converters& ChooseConverters() {
    static constexpr Converters kConverters{Convert<float, float>, Convert<Float16, float>,
                                            Convert<BFloat16, float>, Convert<float, Float16>,
                                            Convert<float, BFloat16>};
    return kConverters;
}

}  // namespace kbest::core::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KBEST_DISPATCH_TO_BEST_TARGET(kbest::core, ChooseConverters)

namespace kbest::core {

template <class From, class To>
static void ConvertStrided(const From* from, std::int64_t fromStride, To* to, std::int64_t toStride,
                           std::int64_t length) {
    // Fewer items are not worth a padded vector.
    constexpr std::int64_t kLeastItems = 8;
    if (fromStride == 1 && toStride == 1 && length >= kLeastItems) return ConvertRun(from, to, length);
    for (std::int64_t i = 0; i < length; ++i)
        to[i * toStride] = math::Narrow<To>(math::Widen(from[i * fromStride]));
}

void WidenRun(TENSOR_DATA_TYPE type, const void* items, std::int64_t stride, std::int64_t length,
              float* wide) {
    if (type == X_FLOAT) return ConvertStrided(static_cast<const float*>(items), stride, wide, 1, length);
    if (type == X_FLOAT16) return ConvertStrided(static_cast<const Float16*>(items), stride, wide, 1, length);
    ConvertStrided(static_cast<const BFloat16*>(items), stride, wide, 1, length);
}

void NarrowRun(TENSOR_DATA_TYPE type, const float* wide, std::int64_t length, void* items,
               std::int64_t stride) {
    if (type == X_FLOAT16) return ConvertStrided(wide, 1, static_cast<Float16*>(items), stride, length);
    ConvertStrided(wide, 1, static_cast<BFloat16*>(items), stride, length);
}

}  // namespace kbest::core
#endif
