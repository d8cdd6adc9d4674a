// Compiles the kernels for each Highway target, and picks among them at run time.
#include "decode/sample/cpu/kernels.h"

#include "core/vector_targets.h"
#include "decode/sample/whole_row.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "decode/sample/cpu/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace kbest::sampling::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// These loops are left to the compiler to vectorise, so that the weights have one definition for all devices.
std::uint64_t Weigh(const float* HWY_RESTRICT logits, int count, LogitScaling scaling, std::uint32_t least,
                    std::uint32_t* HWY_RESTRICT weights, std::uint16_t* HWY_RESTRICT bins) {
    for (int i = 0; i < count; ++i) weights[i] = scaling.Depth(logits[i]);
    std::uint64_t sum = 0;
    for (int i = 0; i < count; ++i) {
        bins[i] = static_cast<std::uint16_t>(weights[i] >> kBinShift);
        weights[i] = WeightAt(weights[i]);
    }
    for (int i = 0; i < count; ++i) sum += weights[i] >= least ? weights[i] : 0;
    return sum;
}

int FindBin(const std::uint16_t* bins, int from, std::uint16_t bin) {
    const hn::ScalableTag<std::uint16_t> d;
    for (;; from += static_cast<int>(hn::Lanes(d))) {
        const auto matches = hn::Eq(hn::LoadU(d, bins + from), hn::Set(d, bin));
        if (!hn::AllFalse(d, matches)) return from + static_cast<int>(hn::FindFirstTrue(d, matches));
    }
}

Kernels ChooseKernels() { return {.weigh = Weigh, .findBin = FindBin}; }

}  // namespace kbest::sampling::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KBEST_DISPATCH_TO_BEST_TARGET(kbest::sampling::cpu, ChooseKernels)
#endif
