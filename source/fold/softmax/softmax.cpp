// The front of Softmax and LogSoftmax.
#include <kbest/softmax.h>

#include "fold/frame.h"
#include "fold/softmax/problem.h"

namespace kbest {
namespace {

void Normalize(bool isLog, const XTensor* x, XTensor* y, int dim, const SoftmaxOptions& options) {
    core::Call call(isLog ? "LogSoftmax" : "Softmax", x, dim, options.context, core::kRealTypes);
    fold::AddOutput(call, y, {core::kLikeInput, fold::SumTypes(call), options.outputType});
    fold::Run(call, [&](const core::Rows& rows) {
        return softmax::Problem{rows[core::kInput], rows[core::kOutput], isLog};
    });
}

}  // namespace

void _Softmax(const XTensor* x, XTensor* y, int dim, const SoftmaxOptions& options) {
    Normalize(false, x, y, dim, options);
}

void Softmax(InputTensor x, OutputTensor y, int dim, const SoftmaxOptions& options) {
    _Softmax(x.tensor, y.tensor, dim, options);
}

XTensor Softmax(InputTensor x, int dim, const SoftmaxOptions& options) {
    return fold::Returned(_Softmax, *x, dim, options);
}

void _LogSoftmax(const XTensor* x, XTensor* y, int dim, const SoftmaxOptions& options) {
    Normalize(true, x, y, dim, options);
}

void LogSoftmax(InputTensor x, OutputTensor y, int dim, const SoftmaxOptions& options) {
    _LogSoftmax(x.tensor, y.tensor, dim, options);
}

XTensor LogSoftmax(InputTensor x, int dim, const SoftmaxOptions& options) {
    return fold::Returned(_LogSoftmax, *x, dim, options);
}

}  // namespace kbest
