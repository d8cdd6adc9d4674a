// Random data and rounded results, for the tests of a Transformer's layers.
#pragma once

#include <kbest/kbest.h>

#include <kbest/norm_kind.h>

#include <cmath>
#include <functional>
#include <numeric>
#include <random>

#include "core/arguments.h"
#include "core/stages.h"
#include "core/threads.h"
#include "support/numbers.h"
#include "support/views.h"

namespace kbest::test {

// Evenly spread over [-reach, reach] in 255 steps. Where `reach` is a power of two, every float type holds
// them exactly.
inline Numbers Noise(std::int64_t count, std::mt19937_64& random, double reach = 1) {
    Numbers numbers(count);
    for (double& number : numbers) number = (static_cast<double>(random() % 255) - 127) / 128 * reach;
    return numbers;
}

// Whether the tensor holds these numbers, within `slack` and the rounding to its type. NaN matches only NaN.
inline testing::AssertionResult HoldsNearly(const XTensor& tensor, const Numbers& expected, double slack) {
    const Numbers actual = NumbersOf(tensor);
    if (actual.size() != expected.size())
        return testing::AssertionFailure() << "its shape is " << tensor.ShapeString();
    const double rounding = tensor.dataType == X_FLOAT16    ? 0x1p-11
                            : tensor.dataType == X_BFLOAT16 ? 0x1p-8
                                                            : 0x1p-24;
    for (std::size_t i = 0; i < actual.size(); ++i) {
        if (std::isnan(actual[i]) && std::isnan(expected[i])) continue;
        if (std::abs(actual[i] - expected[i]) <= slack + rounding * std::abs(expected[i])) continue;
        return testing::AssertionFailure() << DataTypeName(tensor.dataType) << " " << tensor.ShapeString()
                                           << " has " << actual[i] << " for " << expected[i] << " at " << i;
    }
    return testing::AssertionSuccess();
}

// Normalises each run of as many items as `gain` has, in float64. `shift` may be empty.
inline Numbers NormReference(NormKind kind, Numbers rows, double epsilon, const Numbers& gain,
                             double gainOffset, const Numbers& shift) {
    const std::size_t width = gain.size();
    for (double* row = rows.data(); row < rows.data() + rows.size(); row += width) {
        const double mean = kind == NormKind::Rms ? 0 : std::accumulate(row, row + width, 0.0) / width;
        double spread = 0;
        for (std::size_t i = 0; i < width; ++i)
            spread += std::pow(std::abs(row[i] - mean), kind == NormKind::LayerL1 ? 1 : 2) / width;
        spread = kind == NormKind::LayerL1 ? spread + epsilon : std::sqrt(spread + epsilon);
        for (std::size_t i = 0; i < width; ++i)
            row[i] = (row[i] - mean) / spread * (gain[i] + gainOffset) + (shift.empty() ? 0 : shift[i]);
    }
    return rows;
}

// The same elements in a random layout.
inline RandomView ViewLike(const XTensor& tensor, std::mt19937_64& random) {
    RandomView made(Sizes(tensor.dimSize, tensor.dimSize + tensor.order), tensor.dataType, tensor.devID,
                    random);
    CopyValues(tensor, made.view);
    return made;
}

// Runs a stage on the device of `tensor`, and waits for it.
inline void RunStage(const XTensor& tensor, core::Stages::Work work) {
    const Context context;
    core::Stages::Run(core::Arguments("Stage", {&tensor, "the tensor"}, context), work);
    context.Synchronize();
}

inline XTensor OnThreads(int threads, const std::function<XTensor()>& call) {
    const core::ThreadCount count(threads);
    return call();
}

}  // namespace kbest::test
