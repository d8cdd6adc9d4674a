// The sum, as an Op of fold.h.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "fold/cpu/sum_kernels.h"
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
    const SumKernels<Wide>& ofInput = ChooseSumKernels<Wide>(problem.input.type);
    const SumKernels<Wide>& ofTile = ChooseSumKernels<Wide>(DataTypeOf<Wide>());

    [[nodiscard]] State Identity() const { return 0; }

    void Add(State* sums, Tile<Wide>& tile, const Chunk& chunk) const {
        for (int r = 0; r < chunk.rows; ++r) {
            const Wide* terms = tile.Input(r);
            if constexpr (!std::is_integral_v<Wide>) {
                problem.ForEachStep<Wide>(chunk.firstRow + r, Curves{}, [&](auto step) {
                    std::transform(terms, terms + chunk.count, tile.Buffer(r), step);
                    terms = tile.Buffer(r);
                });
            }
            Wide own = 0;
            ofTile.along({terms, chunk.count}, &own);
            Merge(sums[r], own);
        }
    }

    [[nodiscard]] bool ReadsInPlace() const { return !problem.HasSteps(); }

    [[nodiscard]] State OfSegment(const core::Row& row, std::int64_t first, int count) const {
        std::array<Wide, kSegmentChunks> own;
        const int chunks = ReduceChunks(row, first, count, own.data(), ofInput.along);
        State sum = 0;
        for (int i = 0; i < chunks; ++i) Merge(sum, own[i]);
        return sum;
    }

    void Merge(State& sum, State later) const { sum = Plus(sum, later); }
};

}  // namespace kbest::fold::cpu
