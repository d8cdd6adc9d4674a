// Compiles the kernels for each Highway target, and picks among them at run time.
#include "matmul/dense/cpu/kernels.h"

#include "core/vector_targets.h"
#include "matmul/dense/cpu/dot_instructions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "matmul/dense/cpu/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "matmul/dense/cpu/epilogue-inl.h"
#include "matmul/dense/cpu/quantise-inl.h"
#include "matmul/dense/cpu/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::dense::cpu::HWY_NAMESPACE {

template <class ForInt8, class ForBFloat16>
constexpr Kernels kKernels{.floatPanels = PanelTiles<Floats<float>>(),
                           .doublePanels = PanelTiles<Floats<double>>(),
                           .bfloat16Panels = PanelTiles<ForBFloat16>(),
                           .int8Panels = PanelTiles<ForInt8>(),
                           .takesBFloat16Inputs = ForBFloat16::kPasses == 1,
                           .mayUseMatrixUnit = HWY_TARGET == HWY_AVX3,
                           .floatRuns = RunTiles<float, float>(),
                           .doubleRuns = RunTiles<double, double>(),
                           .float16Runs = RunTiles<float, Float16>(),
                           .bfloat16Runs = RunTiles<float, BFloat16>(),
                           .quantise = Quantise,
                           .dequantise = Dequantise,
                           .finish = Finish};

const Kernels& ChooseKernels() {
#if HWY_TARGET == HWY_AVX3
    const DotInstructions chosen = ChosenDotInstructions();
    if (chosen.avx512Vnni && chosen.avx512BFloat16) return kKernels<VnniInt8s, PairedBFloat16s>;
    if (chosen.avx512Vnni) return kKernels<VnniInt8s, WidenedBFloat16s>;
#elif HWY_TARGET == HWY_AVX2
    if (ChosenDotInstructions().avx2Vnni) return kKernels<VnniInt8s, WidenedBFloat16s>;
#endif
    return kKernels<Int8s, WidenedBFloat16s>;
}

}  // namespace kbest::dense::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KBEST_DISPATCH_TO_BEST_TARGET(kbest::dense::cpu, ChooseKernels)
#endif
