// cumsum, softmax and log_softmax.
#include <kbest/cumsum.h>
#include <kbest/softmax.h>

#include "bindings.h"
#include "fields.h"

namespace kbest::python {
namespace {

using nb::handle;

void DescribeCumSum(nb::module_& module) {
    using Options = CumSumOptions;
    Fields<Options> fields(module, "CumSumOptions", "CumSum", "cumsum");
    fields.Add("exclusive", KBEST_MEMBER(isExclusive),
               "True leaves each item out of its own sum, so that a row starts with 0.");
    fields.Add("dtype", KBEST_MEMBER(outputType),
               "The result's: the input's own, float32 for a 16-bit float, or a wider int32 or int64. By "
               "default the input's for floats. For integers it is int64, or int32 for JAX's narrower ones.");
}

nb::tuple RunCumSum(handle framework, handle array, handle dimValue, const nb::dict& given) {
    Call call("cumsum", framework, array, "x");
    call.TakeScalarAsRow();
    const XTensor* const x = &call.First();
    const int dim = call.Int(dimValue, "dim");
    auto options = Fields<CumSumOptions>::Read(call, given);
    if (!options.outputType && (x->dataType == X_INT8 || x->dataType == X_INT))
        options.outputType = call.DefaultIndexType();
    return call.Operate(
        options, [=](const auto& chosen, auto&... outputs) { return CumSum(*x, outputs..., dim, chosen); });
}

void DescribeSoftmax(nb::module_& module) {
    using Options = SoftmaxOptions;
    Fields<Options> fields(module, "SoftmaxOptions", "Softmax", "softmax");
    fields.Add("dtype", KBEST_MEMBER(outputType), "The result's: float32, or by default the input's.");
    Rename("LogSoftmax", "LogSoftmax", "log_softmax");
    Rename("LogSoftmax", "outputType", "dtype");
}

template <bool kIsLog>
nb::tuple RunSoftmax(handle framework, handle array, handle dimValue, const nb::dict& given) {
    Call call(kIsLog ? "log_softmax" : "softmax", framework, array, "x");
    call.TakeScalarAsRow();
    const XTensor* const x = &call.First();
    const int dim = call.Int(dimValue, "dim");
    auto options = Fields<SoftmaxOptions>::Read(call, given);
    return call.Operate(options, [=](const auto& chosen, auto&... outputs) {
        return kIsLog ? LogSoftmax(*x, outputs..., dim, chosen) : Softmax(*x, outputs..., dim, chosen);
    });
}

}  // namespace

void BindFolds(nb::module_& module) {
    DescribeCumSum(module);
    Define(module, "cumsum", RunCumSum);
    DescribeSoftmax(module);
    Define(module, "softmax", RunSoftmax<false>);
    Define(module, "log_softmax", RunSoftmax<true>);
}

}  // namespace kbest::python
