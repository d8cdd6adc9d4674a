// CumSum's front.
#include <kbest/cumsum.h>

#include "fold/cumsum/problem.h"
#include "fold/frame.h"

namespace kbest {

void _CumSum(const XTensor* a, XTensor* b, int dim, const CumSumOptions& options) {
    core::Call call("CumSum", a, dim, options.context);
    fold::AddOutput(call, b, {core::kLikeInput, fold::SumTypes(call), options.outputType});
    fold::Run(call, [&](const core::Rows& rows) {
        return scan::Problem{rows[core::kInput], rows[core::kOutput], options.isExclusive};
    });
}

void CumSum(InputTensor a, OutputTensor b, int dim, const CumSumOptions& options) {
    _CumSum(a.tensor, b.tensor, dim, options);
}

XTensor CumSum(InputTensor a, int dim, const CumSumOptions& options) {
    return fold::Returned(_CumSum, *a, dim, options);
}

}  // namespace kbest
