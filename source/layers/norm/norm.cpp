// The front of LayerNorm and RmsNorm.
#include <kbest/norm.h>

#include <cmath>

#include "core/call.h"
#include "core/dense_rows.h"
#include "layers/norm/stage.h"

namespace kbest {
namespace norm {
namespace {

void ReadOptions(core::Call& call, NormKind kind, const NormOptions& options) {
    for (const core::Named vector : {core::Named{options.weight, "the weight"}, {options.bias, "the bias"}}) {
        if (vector.tensor == nullptr) continue;
        call.Arguments::Read(vector, core::kFloatTypes);
        core::CheckShape(call.Op(), vector, {call.Length()});
    }
    if (!std::isfinite(options.epsilon) || options.epsilon < 0)
        call.Fail("epsilon is ", options.epsilon, " but must be finite and at least 0");
    core::CheckFinite(call.Op(), "weightOffset", options.weightOffset);
    if (options.weightOffset != 0 && options.weight == nullptr)
        call.Fail("weightOffset is ", options.weightOffset, " but there is no weight for it");
    if (options.isL1Normed && kind == NormKind::Rms) call.Fail("isL1Normed is set but only LayerNorm has it");
}

void Run(const char* op, NormKind kind, const XTensor* x, XTensor* y, const NormOptions& options) {
    core::Call call(op, x, -1, options.context, core::kFloatTypes);
    call.RequireIntLength();
    ReadOptions(call, kind, options);
    call.FloatOutput(core::NewIfEmpty(y), x->GetShape(), options.outputType, x);
    if (x->unitNum == 0) return;

    core::Stages::Run(call, [&](core::Stages& stages) {
        const Norm norm{kind, options.epsilon, options.weightOffset,
                        core::ReadRows(stages, options.weight)(0), core::ReadRows(stages, options.bias)(0)};
        const core::DenseRows output(stages, y, 1, /*isRead=*/false);
        Normalise(stages, {norm, core::ReadRows(stages, x), output.Get()});
        output.Store(stages, *y);
    });
}

}  // namespace
}  // namespace norm

void _LayerNorm(const XTensor* x, XTensor* y, const NormOptions& options) {
    norm::Run("LayerNorm", options.isL1Normed ? NormKind::LayerL1 : NormKind::Layer, x, y, options);
}

void LayerNorm(InputTensor x, OutputTensor y, const NormOptions& options) {
    _LayerNorm(x.tensor, y.tensor, options);
}

XTensor LayerNorm(InputTensor x, const NormOptions& options) {
    XTensor y;
    _LayerNorm(x.tensor, &y, options);
    return y;
}

void _RmsNorm(const XTensor* x, XTensor* y, const NormOptions& options) {
    norm::Run("RmsNorm", NormKind::Rms, x, y, options);
}

void RmsNorm(InputTensor x, OutputTensor y, const NormOptions& options) {
    _RmsNorm(x.tensor, y.tensor, options);
}

XTensor RmsNorm(InputTensor x, const NormOptions& options) {
    XTensor y;
    _RmsNorm(x.tensor, &y, options);
    return y;
}

}  // namespace kbest
