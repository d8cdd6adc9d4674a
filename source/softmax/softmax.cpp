// The front of Softmax and LogSoftmax.
#include <kbest/softmax.h>

#include "reduce/frame.h"
#include "softmax/problem.h"

namespace kbest {
namespace {

void Normalize(bool isLog, const XTensor* x, XTensor* y, int dim, const SoftmaxOptions& options) {
    front::Call call(isLog ? "LogSoftmax" : "Softmax", x, dim, options.context);
    front::CheckFloatType(call.Op(), call.At(reduce::kInput), /*takesDouble=*/false);
    reduce::AddOutput(call, y, {front::kLikeInput, reduce::SumTypes(x->dataType), options.outputType});
    reduce::Run(call, [&](auto view) {
        return softmax::Problem{view(reduce::kInput), view(reduce::kOutput), isLog};
    });
}

}  // namespace

void _Softmax(const XTensor* x, XTensor* y, int dim, const SoftmaxOptions& options) {
    Normalize(false, x, y, dim, options);
}

void Softmax(const XTensor& x, OutputTensor y, int dim, const SoftmaxOptions& options) {
    _Softmax(&x, y.tensor, dim, options);
}

XTensor Softmax(const XTensor& x, int dim, const SoftmaxOptions& options) {
    XTensor y;
    _Softmax(&x, &y, dim, options);
    return y;
}

void _LogSoftmax(const XTensor* x, XTensor* y, int dim, const SoftmaxOptions& options) {
    Normalize(true, x, y, dim, options);
}

void LogSoftmax(const XTensor& x, OutputTensor y, int dim, const SoftmaxOptions& options) {
    _LogSoftmax(&x, y.tensor, dim, options);
}

XTensor LogSoftmax(const XTensor& x, int dim, const SoftmaxOptions& options) {
    XTensor y;
    _LogSoftmax(&x, &y, dim, options);
    return y;
}

}  // namespace kbest
