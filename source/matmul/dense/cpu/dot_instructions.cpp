#include "matmul/dense/cpu/dot_instructions.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace kbest::dense::cpu {
namespace {

DotInstructions Find([[maybe_unused]] DotChoice choice) {
#if defined(__x86_64__)
    struct Leaf {
        unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    };
    const auto ask = [](unsigned number, unsigned part) {
        Leaf leaf;
        __get_cpuid_count(number, part, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
        return leaf;
    };
    constexpr unsigned kAmxInt8Bit = 1U << 25;  // which GCC and Clang name differently
    if (choice == DotChoice::kNone) return {};
    const Leaf first = ask(7, 0);
    const Leaf second = first.eax >= 1 ? ask(7, 1) : Leaf{};
    // Intel's cores multiply bfloat16 pairs more slowly than the floats that they widen to.
    const bool takesPairs = choice == DotChoice::kAll || ask(0, 0).ebx != signature_INTEL_ebx;
    const bool hasWideVnni = (first.ecx & bit_AVX512VNNI) != 0;
    // A processor with AVX-512 runs AVX2's kernels only when it is held to them, to stand for an older one.
    return {.avx2Vnni = (second.eax & bit_AVXVNNI) != 0 && (choice == DotChoice::kAll || !hasWideVnni),
            .avx512Vnni = hasWideVnni,
            .avx512BFloat16 = (second.eax & bit_AVX512BF16) != 0 && takesPairs,
            .amxInt8 = (first.edx & kAmxInt8Bit) != 0};
#else
    return {};
#endif
}

// Asking the processor takes microseconds in a virtual machine, so it is done once.
DotInstructions chosen = Find(DotChoice::kThoseThatPay);

}  // namespace

DotInstructions ChosenDotInstructions() { return chosen; }

void ChooseDotInstructions(DotChoice choice) { chosen = Find(choice); }

}  // namespace kbest::dense::cpu
