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
#include "topk/cpu/selector/sort-inl.h"
#include "topk/cpu/selector/tile-inl.h"
#include "topk/cpu/selector/values-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::select::cpu::HWY_NAMESPACE {

template <class Item, bool kIsFloat>
Kernels<KeyFor<Item>> KernelsFor(const ItemFormat& format) {
    using Key = KeyFor<Item>;
    return {.format = format,
            // Plain code is planned for as the narrowest vectors are.
            .vectorBytes = std::max<std::int64_t>(16, kLanes<hn::ScalableTag<std::int8_t>>),

            .filter = Filter<Item, kIsFloat>,
            .filterBest = FilterBest<Item, kIsFloat>,
            .filterMaxima = Filter<Item, false>,
            .groupMaxima = GroupMaxima<Item, kIsFloat>,
            .setMaxima = SetMaxima<Item, kIsFloat>,
            .guessBound = GuessBound<Item>,
            .filterGroups = FilterGroups<Item, kIsFloat>,
            .selectInLanes = SelectInLanes<Item, kIsFloat>,
            .gatherTile = GatherTile<Item>,
            .gatherKeys = GatherTile<Key>,
            .writeValues = WriteValues<Item, kIsFloat>,

            .keySetMaxima = SetMaxima<Key, false>,
            .fewKeys = FewKeys<Key>(),
            .kthOfFew = KthOfFew<Key>,
            .findCut = FindCut<Key>,
            .applyCut = ApplyCut<Key>,
            .sort = Sort<Key>};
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
