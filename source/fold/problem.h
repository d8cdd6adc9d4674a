// What a reduction computes, and the arithmetic that both devices share.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/stages.h"
#include "fold/wide.h"

namespace kbest::fold {

// What is done to x - shift before it is added.
struct Terms {
    enum Kind : std::uint8_t { kItself, kMagnitude, kSquare, kPower };

    Kind kind = kItself;
    bool isExp = false;
    double power = 1;  // for kPower
};

// The sum is in the output's wide type, which is the input's but for the mean of integers.
struct SumProblem {
    Table input;
    Table output;
    Table shift;  // may be absent
    Terms terms;
    double divisor = 1;

    [[nodiscard]] bool HasSteps() const {
        return shift.IsPresent() || terms.kind != Terms::kItself || terms.isExp;
    }

    // Calls map(f) for each function f that the items of a float row go through. `curves` has Exp and Pow.
    template <class Wide, class Curves, class Map>
    KBEST_HOST_DEVICE void ForEachStep(std::int64_t row, Curves curves, Map map) const {
        if (shift.IsPresent()) map([by = ReadWide<Wide>(shift[row])](Wide x) { return x - by; });
        if (terms.kind == Terms::kMagnitude) map([](Wide x) { return x < 0 ? -x : x; });
        if (terms.kind == Terms::kSquare) map([](Wide x) { return x * x; });
        if (terms.kind == Terms::kPower)
            map([&](Wide x) { return curves.Pow(x, static_cast<Wide>(terms.power)); });
        if (terms.isExp) map([&](Wide x) { return curves.Exp(x); });
    }
};

struct BestProblem {
    Table input;
    Table output;
    bool largest = true;
    bool wantsIndex = false;  // instead of the value

    // TopK's order, in which NaN is the greatest value.
    template <class Wide>
    KBEST_HOST_DEVICE static bool IsGreater(Wide a, Wide b) {
        // b == b is false for NaN. With & there is no branch to keep a loop from becoming vector code.
        const bool isNumber = b == b;  // NOLINT(misc-redundant-expression)
        const bool isAbove = !(a <= b);
        return isNumber & isAbove;
    }
    template <class Wide>
    [[nodiscard]] KBEST_HOST_DEVICE bool IsBetter(Wide a, Wide b) const {
        return largest ? IsGreater(a, b) : IsGreater(b, a);
    }

    // No item is worse. Only a better item displaces an earlier one, so padding with it never wins.
    template <class Wide>
    [[nodiscard]] KBEST_HOST_DEVICE Wide Worst() const {
        if constexpr (std::is_integral_v<Wide>) {
            return largest ? INT64_MIN : INT64_MAX;
        } else {
            return largest ? -INFINITY : NAN;
        }
    }

    // The value is read again, since widening may change a NaN's bits.
    template <class Wide>
    KBEST_HOST_DEVICE void Finish(std::int64_t row, std::int64_t index) const {
        if (wantsIndex) return WriteWide(output[row], index);
        DispatchDataType<TypesIn<Wide>>(input.type, [&]<class T>(std::type_identity<T>) {
            *output[row].template Address<T>() = *input[row].template Address<T>(index);
        });
    }
};

template <class Wide>
struct Best {
    Wide value;
    int index;
};

namespace cpu {
struct Plan;
}

void RunCpu(const SumProblem& problem, const cpu::Plan& plan, void* scratch);
void RunCpu(const BestProblem& problem, const cpu::Plan& plan, void* scratch);

void RunCuda(core::Stages& stages, const SumProblem& problem);
void RunCuda(core::Stages& stages, const BestProblem& problem);

}  // namespace kbest::fold
