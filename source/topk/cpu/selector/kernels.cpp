// Compiles the kernels for each Highway target, and picks among them at run time.
#include "topk/cpu/selector/kernels.h"

#include "core/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "topk/cpu/selector/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "topk/cpu/selector/cut-inl.h"
#include "topk/cpu/selector/filter-inl.h"
#include "topk/cpu/selector/lanes-inl.h"
#include "topk/cpu/selector/maxima-inl.h"
#include "topk/cpu/selector/rank-inl.h"
#include "topk/cpu/selector/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::select::cpu::HWY_NAMESPACE {

template <class Item, bool kIsFloat>
Kernels<KeyFor<Item>> KernelsFor(const ItemFormat& format) {
    using Key = KeyFor<Item>;
    return {.format = format,
            .vectorBytes = kLanes<hn::ScalableTag<std::int8_t>>,

            .filter = Filter<Item, kIsFloat>,
            .filterBest = FilterBest<Item, kIsFloat>,
            .filterMaxima = Filter<Item, false>,
            .groupMaxima = GroupMaxima<Item, kIsFloat>,
            .guessBound = GuessBound<Item>,
            .filterGroups = FilterGroups<Item, kIsFloat>,
            .selectInLanes = SelectInLanes<Item, kIsFloat>,
            .gatherTile = GatherTile<Item>,
            .findCut = FindCut<Key>,
            .applyCut = ApplyCut<Key>,
            .thin = Thin<Key>,
            .rank = Rank<Key>};
}

template <class Item>
Kernels<KeyFor<Item>> KernelsOfWidth(const ItemFormat& format) {
    return format.infinity != 0 ? KernelsFor<Item, true>(format) : KernelsFor<Item, false>(format);
}

Kernels<std::int32_t> NarrowKernels(const ItemFormat& format) {
    if (format.size == 1) return KernelsFor<std::int8_t, false>(format);
    return format.size == 2 ? KernelsOfWidth<std::int16_t>(format) : KernelsOfWidth<std::int32_t>(format);
}

KernelMakers ChooseMakers() { return {NarrowKernels, KernelsOfWidth<std::int64_t>}; }

}  // namespace kbest::select::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KBEST_DISPATCH_TO_BEST_TARGET(kbest::select::cpu, ChooseMakers)
#endif
