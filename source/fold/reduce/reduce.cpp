// The fronts of the reductions.
#include <kbest/reduce.h>

#include <cmath>
#include <numbers>
#include <utility>

#include "fold/frame.h"
#include "fold/problem.h"
#include "topk/stage.h"

namespace kbest {
namespace fold {
namespace {

struct SumRequest {
    const char* op;
    const XTensor* shift = nullptr;
    const char* shiftName = "the shift";
    Terms terms = {};
    std::optional<double> meanScale = {};  // divides by the row's length, and multiplies by this
};

Terms TermsOf(double power, bool isExp) {
    if (power == 1) return {.isExp = isExp};
    return {.kind = power == 2 ? Terms::kSquare : Terms::kPower, .isExp = isExp, .power = power};
}

void Sum(const SumRequest& request, const XTensor* a, XTensor* b, int dim, const ReduceOptions& options) {
    core::Call call(request.op, a, dim, options.context);
    Types types = SumTypes(call);
    if (IsInteger(a->dataType)) {
        if (request.shift != nullptr || request.terms.kind != Terms::kItself || request.terms.isExp)
            call.Fail("the input is ", DataTypeName(a->dataType),
                      " but a shift, a power or exp needs a float type");
        if (request.meanScale) types = OnlyType(X_DOUBLE);
    }
    if (request.shift != nullptr) {
        call.Read(core::kExtra, {request.shift, request.shiftName}, core::OnePerRow());
        RequireType(call, request.shiftName, request.shift->dataType, types);
    }
    AddOutput(call, b, {core::OnePerRow(options.keepDim), types, options.outputType});
    const double divisor = request.meanScale ? static_cast<double>(call.Length()) / *request.meanScale : 1;
    Run(call, [&](const core::Rows& rows) {
        return SumProblem{rows[core::kInput], rows[core::kOutput], rows[core::kExtra], request.terms,
                          divisor};
    });
}

struct BestRequest {
    const char* op;
    bool largest;
    bool wantsIndex = false;
};

// TopK has the same order and tie rule, and takes every type.
void FindBestByTopK(const BestRequest& request, const core::Call& call) {
    core::RunRows(call, [&](core::Stages& stages, const core::Rows& rows) {
        const core::Table& input = rows[core::kInput];
        topk::Problem best{.input = input, .values = rows[core::kOutput], .largest = request.largest};
        if (request.wantsIndex)
            best.index = std::exchange(best.values, stages.NewTable(input, 1, input.type));
        topk::Select(stages, best);
    });
}

void FindBest(const BestRequest& request, const XTensor* a, XTensor* b, int dim,
              const ReduceOptions& options) {
    core::Call call(request.op, a, dim, options.context);
    call.RequireIntLength();
    if (call.Length() == 0)
        call.Fail("dim ", call.Dim(), " of shape ", a->ShapeString(), " has 0 items but needs at least 1");
    const Types types = request.wantsIndex ? core::kIndexTypes : OnlyType(a->dataType);
    AddOutput(call, b,
              {core::OnePerRow(options.keepDim), types, options.outputType,
               request.wantsIndex ? "indexType" : "outputType"});
    if (!HasKernels(a->dataType)) return FindBestByTopK(request, call);
    Run(call, [&](const core::Rows& rows) {
        return BestProblem{rows[core::kInput], rows[core::kOutput], request.largest, request.wantsIndex};
    });
}

}  // namespace
}  // namespace fold

void _ReduceSum(const XTensor* a, XTensor* b, int dim, const ReduceSumOptions& options) {
    fold::Sum(
        {.op = "ReduceSum", .shift = options.shift, .terms = fold::TermsOf(options.power, options.isExp)}, a,
        b, dim, {.outputType = options.outputType, .keepDim = options.keepDim, .context = options.context});
}

void _ReduceMean(const XTensor* a, XTensor* b, int dim, const ReduceOptions& options) {
    fold::Sum({.op = "ReduceMean", .meanScale = 1}, a, b, dim, options);
}

void _ReduceSumSquared(const XTensor* a, XTensor* b, int dim, const XTensor* shift,
                       const ReduceOptions& options) {
    fold::Sum({.op = "ReduceSumSquared", .shift = shift, .terms = {.kind = fold::Terms::kSquare}}, a, b, dim,
              options);
}

void _ReduceVariance(const XTensor* a, XTensor* b, int dim, const XTensor* mean, bool isL1Normed,
                     const ReduceOptions& options) {
    fold::Sum({.op = "ReduceVariance",
               .shift = mean,
               .shiftName = "the mean",
               .terms = {.kind = isL1Normed ? fold::Terms::kMagnitude : fold::Terms::kSquare},
               .meanScale = isL1Normed ? std::sqrt(std::numbers::pi / 2) : 1},
              a, b, dim, options);
}

void _ReduceMax(const XTensor* a, XTensor* b, int dim, const ReduceOptions& options) {
    fold::FindBest({.op = "ReduceMax", .largest = true}, a, b, dim, options);
}

void _ReduceMin(const XTensor* a, XTensor* b, int dim, const ReduceOptions& options) {
    fold::FindBest({.op = "ReduceMin", .largest = false}, a, b, dim, options);
}

void _ArgMax(const XTensor* a, XTensor* index, int dim, const ArgMaxOptions& options) {
    const auto type = options.indexType == X_INT ? std::nullopt : std::optional(options.indexType);
    fold::FindBest({.op = "ArgMax", .largest = options.largest, .wantsIndex = true}, a, index, dim,
                   {.outputType = type, .keepDim = options.keepDim, .context = options.context});
}

void ReduceSum(InputTensor a, OutputTensor b, int dim, const ReduceSumOptions& options) {
    _ReduceSum(a.tensor, b.tensor, dim, options);
}
void ReduceMean(InputTensor a, OutputTensor b, int dim, const ReduceOptions& options) {
    _ReduceMean(a.tensor, b.tensor, dim, options);
}
void ReduceMax(InputTensor a, OutputTensor b, int dim, const ReduceOptions& options) {
    _ReduceMax(a.tensor, b.tensor, dim, options);
}
void ReduceMin(InputTensor a, OutputTensor b, int dim, const ReduceOptions& options) {
    _ReduceMin(a.tensor, b.tensor, dim, options);
}
void ArgMax(InputTensor a, OutputTensor index, int dim, const ArgMaxOptions& options) {
    _ArgMax(a.tensor, index.tensor, dim, options);
}

XTensor ReduceSum(InputTensor a, int dim, const ReduceSumOptions& options) {
    return fold::Returned(_ReduceSum, *a, dim, options);
}
XTensor ReduceMean(InputTensor a, int dim, const ReduceOptions& options) {
    return fold::Returned(_ReduceMean, *a, dim, options);
}
XTensor ReduceMax(InputTensor a, int dim, const ReduceOptions& options) {
    return fold::Returned(_ReduceMax, *a, dim, options);
}
XTensor ReduceMin(InputTensor a, int dim, const ReduceOptions& options) {
    return fold::Returned(_ReduceMin, *a, dim, options);
}
XTensor ArgMax(InputTensor a, int dim, const ArgMaxOptions& options) {
    return fold::Returned(_ArgMax, *a, dim, options);
}

float ReduceSumAllValue(InputTensor a) {
    constexpr const char* kOperator = "ReduceSumAllValue";
    a->CheckReadable(kOperator, "the input");
    if (!a->IsContiguous()) return ReduceSumAllValue(XTensor(*a));
    const XTensor row = ReshapeView(*a, {a->unitNum});
    XTensor sum;
    fold::Sum({.op = kOperator}, &row, &sum, 0,
              {.outputType = fold::WideType(a->dataType), .context = a->GetContext()});
    return IsInteger(a->dataType) ? static_cast<float>(sum.GetInt64(0)) : sum.Get(0);
}

}  // namespace kbest
