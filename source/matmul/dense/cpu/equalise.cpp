#include "matmul/dense/cpu/equalise.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/threads.h"
#include "matmul/dense/cpu/panels.h"

namespace kbest::dense::cpu {
namespace {

// Sums over the outputs, for each input. An output's weights count in units of their mean magnitude, so that
// each output has the same say. One that is all zeros, or not finite, has none.
struct Moments {
    explicit Moments(std::size_t inputs) : sums(inputs), squares(inputs) {}

    void AddOutput(std::span<const float> weights) {
        std::array<float, kPanelColumns> magnitudes = {};
        for (std::size_t i = 0; i < weights.size(); i += kPanelColumns) {
#pragma omp simd
            for (int lane = 0; lane < kPanelColumns; ++lane) magnitudes[lane] += std::abs(weights[i + lane]);
        }
        const float unit = std::accumulate(magnitudes.begin(), magnitudes.end(), 0.0F) / weights.size();
        if (!std::isnormal(unit)) return;
        const float inverse = 1 / unit;
#pragma omp simd
        for (std::size_t i = 0; i < weights.size(); ++i) {
            const float weight = weights[i] * inverse;
            sums[i] += weight;
            squares[i] += weight * weight;
        }
        outputs += 1;
        inverseUnits += inverse;
    }

    void Add(const Moments& other) {
        std::ranges::transform(sums, other.sums, sums.begin(), std::plus());
        std::ranges::transform(squares, other.squares, squares.begin(), std::plus());
        outputs += other.outputs;
        inverseUnits += other.inverseUnits;
    }

    std::vector<float> sums;
    std::vector<float> squares;
    double outputs = 0;
    double inverseUnits = 0;
};

Moments MomentsAround(std::span<const core::Table> matrices, const std::vector<float>& means) {
    // The shares are added up in one order, whatever the threads.
    constexpr int kShares = 8;
    std::vector<Moments> shares(kShares, Moments(means.size()));
    std::vector<float> rows(kShares * means.size());
    for (const core::Table& matrix : matrices) {
        const int threads =
            std::min(kShares, core::ThreadsFor(matrix.outer * matrix.length / kMinThreadWeights));
        core::ParallelFor(threads, kShares, [&](std::int64_t number) {
            const core::Worker share{static_cast<int>(number), kShares};
            const std::span row(&rows[number * means.size()], means.size());
            for (std::int64_t output = share.First(matrix.outer); output < share.End(matrix.outer);
                 ++output) {
                ReadRun(matrix(output), 0, matrix.length, row.data());
#pragma omp simd
                for (std::size_t i = 0; i < row.size(); ++i) row[i] -= means[i];
                shares[number].AddOutput(row);
            }
        });
    }
    for (const Moments& share : std::span(shares).subspan(1)) shares[0].Add(share);
    return std::move(shares[0]);
}

}  // namespace

Equaliser FindEqualiser(std::span<const core::Table> matrices) {
    const std::int64_t inputs = matrices[0].length;
    const std::vector<float> zeros(math::RoundUp(inputs, kStripColumns));
    Equaliser found{zeros, zeros};
    Moments moments = MomentsAround(matrices, zeros);

    // A mean is worth taking out if it is a quarter of the root mean square, and five times what chance
    // gives.
    const double leastSquaredSum = std::max(moments.outputs / 16, 25.0);
    for (std::int64_t i = 0; i < inputs; ++i) {
        const double sum = moments.sums[i];
        if (sum * sum <= leastSquaredSum * moments.squares[i]) continue;
        found.means[i] = static_cast<float>(sum / moments.inverseUnits);
        found.hasMeans = true;
    }
    if (found.hasMeans) moments = MomentsAround(matrices, found.means);

    const float greatest = std::ranges::max(moments.squares);
    for (std::int64_t i = 0; i < inputs; ++i)
        found.scales[i] = greatest > 0 ? std::sqrt(moments.squares[i] / greatest) : 1;
    return found;
}

}  // namespace kbest::dense::cpu
