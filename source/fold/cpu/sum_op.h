// The sum, as an Op of fold.h.
#pragma once

#include <algorithm>
#include <cmath>

#include "fold/cpu/kernels.h"
#include "fold/cpu/tile.h"
#include "fold/problem.h"

namespace kbest::fold::cpu {

template <class Number>
struct SumOp {
    using Wide = Number;
    // Chunks of floats add up in double, so that the error does not grow with the row.
    using State = std::conditional_t<std::is_integral_v<Wide>, Wide, double>;

    struct Curves {
        static Wide Exp(Wide x) { return std::exp(x); }
        static Wide Pow(Wide x, Wide power) { return std::pow(x, power); }
    };

    const SumProblem& problem;
    const WideKernels<Wide>& kernels = Choose<WideKernels<Wide>>();

    [[nodiscard]] State Identity() const { return 0; }

    void Add(State* sums, Tile<Wide>& tile, const Chunk& chunk) const {
        const Wide* const* rows = tile.Inputs();
        std::array<const Wide*, kMaxGroupRows> terms;
        if constexpr (!std::is_integral_v<Wide>) {
            for (int r = 0; problem.HasSteps() && r < chunk.rows; ++r) {
                terms[r] = tile.Input(r);
                problem.ForEachStep<Wide>(chunk.firstRow + r, Curves{}, [&](auto step) {
                    std::transform(terms[r], terms[r] + chunk.count, tile.Buffer(r), step);
                    terms[r] = tile.Buffer(r);
                });
                rows = terms.data();
            }
        }
        std::array<Wide, kMaxGroupRows> own;
        kernels.sum(rows, chunk.rows, chunk.count, own.data());
        for (int r = 0; r < chunk.rows; ++r) Merge(sums[r], own[r]);
    }

    void Merge(State& sum, State later) const { sum = Plus(sum, later); }
};

}  // namespace kbest::fold::cpu
