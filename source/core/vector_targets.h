// Limits Highway to a baseline, SSE4, AVX2, AVX-512 and NEON, and picks among those at run time. Include it
// before any Highway header.
#pragma once

// The kernels need vectors whose size is known at compile time, and more targets would only cost build time.
// HWY_NEON << 1 is HWY_NEON_WITHOUT_AES, a name that Highway 1.0.3 lacks.
#define HWY_DISABLED_TARGETS \
    (~(HWY_SCALAR | HWY_EMU128 | HWY_SSE4 | HWY_AVX2 | HWY_AVX3 | HWY_NEON | (HWY_NEON << 1)))

// The vector registers of the target that is being compiled.
#define KBEST_VECTOR_REGISTERS (HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16)

// Defines Namespace::Function() as a call of Namespace::HWY_NAMESPACE::Function() for the best target that
// the processor has. Such a function hands out its target's kernels. Use the macro under `#if HWY_ONCE`.
#define KBEST_DISPATCH_TO_BEST_TARGET(Namespace, Function)                                            \
    namespace Namespace {                                                                             \
    HWY_EXPORT(Function);                                                                             \
    decltype(HWY_STATIC_DISPATCH(Function)()) Function() { return HWY_DYNAMIC_DISPATCH(Function)(); } \
    }
