// The dot instructions that Highway's targets do not tell apart.
#pragma once

#include <cstdint>

namespace kbest::dense::cpu {

// Those that the kernels are to use, if their target is the one named.
struct DotInstructions {
    bool avx2Vnni = false;
    bool avx512Vnni = false;
    bool avx512BFloat16 = false;
    bool amxInt8 = false;  // which needs the system's permission too
};

DotInstructions ChosenDotInstructions();

// Of those that the processor has. Only tests change the choice, while no product is running.
enum class DotChoice : std::uint8_t { kThoseThatPay, kNone, kAll };
void ChooseDotInstructions(DotChoice choice);

}  // namespace kbest::dense::cpu
