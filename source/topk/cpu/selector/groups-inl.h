// The size of a group, as a constant where that pays. Compiled once for each Highway target.
#if defined(KBEST_SELECT_CPU_GROUPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KBEST_SELECT_CPU_GROUPS_INL_H
#undef KBEST_SELECT_CPU_GROUPS_INL_H
#else
#define KBEST_SELECT_CPU_GROUPS_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <type_traits>

#include "topk/cpu/selector/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::select::cpu::HWY_NAMESPACE {

// Returns visit(groupItems). A loop over a group of two or four vectors costs as many instructions as its
// items do, so those sizes come as constants. Each is one more copy of a kernel, which only the common ones
// get.
template <class Item, bool kIsCommon, class Visit>
HWY_INLINE auto WithGroupItems(std::int64_t groupItems, const Visit& visit) {
    if constexpr (kIsCommon && HWY_TARGET == HWY_AVX3) {
        constexpr std::int64_t kLeast = kMinGroupBytes / sizeof(Item);
        if (groupItems == kLeast) return visit(std::integral_constant<std::int64_t, kLeast>());
        if (groupItems == 2 * kLeast) return visit(std::integral_constant<std::int64_t, 2 * kLeast>());
    }
    return visit(groupItems);
}

}  // namespace kbest::select::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
