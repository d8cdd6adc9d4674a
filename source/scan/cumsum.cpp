// CumSum's front.
#include <kbest/cumsum.h>

#include "reduce/frame.h"
#include "scan/problem.h"

namespace kbest {

void _CumSum(const XTensor* a, XTensor* b, int dim, const CumSumOptions& options) {
    front::Call call("CumSum", a, dim, options.context);
    reduce::AddOutput(call, b, {front::kLikeInput, reduce::SumTypes(a->dataType), options.outputType});
    reduce::Run(call, [&](auto view) {
        return scan::Problem{view(reduce::kInput), view(reduce::kOutput), options.isExclusive};
    });
}

void CumSum(const XTensor& a, OutputTensor b, int dim, const CumSumOptions& options) {
    _CumSum(&a, b.tensor, dim, options);
}

XTensor CumSum(const XTensor& a, int dim, const CumSumOptions& options) {
    XTensor b;
    _CumSum(&a, &b, dim, options);
    return b;
}

}  // namespace kbest
