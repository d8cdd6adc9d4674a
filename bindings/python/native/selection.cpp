// topk, its indices and its plan, sort, kth_value and topk_merge.
#include <kbest/error.h>
#include <kbest/kth_value.h>
#include <kbest/sort.h>
#include <kbest/tensor_view.h>
#include <kbest/topk.h>
#include <kbest/topk_merge.h>

#include <array>
#include <vector>

#include "bindings.h"
#include "fields.h"

namespace kbest::python {
namespace {

using nb::handle;

void DescribeTopK(nb::module_& module) {
    using Options = TopKOptions;
    Fields<Options> fields(module, "TopKOptions", "TopK", "topk");
    fields.Add("lengths", KBEST_MEMBER(lengths),
               "How many leading items of each row take part: an int32 or int64 array with the input's shape "
               "without `dim`. Slots that a short row cannot fill get index -1 and the type's worst value.");
    fields.Add("algorithm", KBEST_MEMBER(algorithm),
               "All give the same result. One that cannot take the problem raises ValueError.",
               ChoiceKind<TopKAlgorithm>({"auto", "heap", "radix", "sort"}));
    fields.AddIndexType();
    fields.AddStatus();
}

// What every form of topk reads.
struct TopKRequest {
    TopKRequest(Call& call, handle kValue, handle dimValue, handle largest, handle sorted,
                const nb::dict& given)
        : k(call.Int64(kValue, "k")),
          dim(call.Int(dimValue, "dim")),
          options(Fields<TopKOptions>::Read(call, given)) {
        // An array with no axes cannot be empty, so PyTorch gives its item even for k = 0.
        if (call.TakeScalarAsRow() && k == 0) k = 1;
        options.largest = call.Flag(largest, "largest");
        options.isSorted = call.Flag(sorted, "sorted");
    }

    std::int64_t k;
    int dim;
    TopKOptions options;
};

template <bool kOnlyIndices>
nb::tuple RunTopK(handle framework, handle array, handle kValue, handle dimValue, handle largest,
                  handle sorted, const nb::dict& given) {
    Call call(kOnlyIndices ? "topk_indices" : "topk", framework, array, "x");
    TopKRequest request(call, kValue, dimValue, largest, sorted, given);
    const XTensor* const x = &call.First();
    const int dim = request.dim;
    const std::int64_t k = request.k;
    return call.Operate(request.options, [x, dim, k](const auto& chosen, auto&... outputs) {
        if constexpr (kOnlyIndices) {
            return TopKIndices(*x, outputs..., dim, k, chosen);
        } else {
            return TopK(*x, outputs..., dim, k, chosen);
        }
    });
}

nb::tuple ExplainTopK(handle framework, handle array, handle kValue, handle dimValue, handle largest,
                      handle sorted, const nb::dict& given) {
    Call call("plan_topk", framework, array, "x");
    TopKRequest request(call, kValue, dimValue, largest, sorted, given);
    request.options.context = call.GetContext();
    const TopKPlan plan = PlanTopK(call.First(), request.dim, request.k, request.options);
    return nb::make_tuple(TopKAlgorithmName(plan.algorithm), plan.kernel.c_str(), plan.reason.c_str(),
                          plan.launch.c_str(), plan.scratchBytes, plan.copyBytes);
}

void DescribeSort(nb::module_& module) {
    using Options = SortOptions;
    Fields<Options> fields(module, "SortOptions", "Sort", "sort");
    fields.Add("algorithm", KBEST_MEMBER(algorithm),
               "How a GPU sorts. All give the same result, but 'block' refuses long rows.",
               ChoiceKind<SortAlgorithm>({"auto", "block", "merge", "radix"}));
    fields.AddIndexType();
}

nb::tuple RunSort(handle framework, handle array, handle dimValue, handle descending, const nb::dict& given) {
    Call call("sort", framework, array, "x");
    call.TakeScalarAsRow();
    const XTensor* const x = &call.First();
    const int dim = call.Int(dimValue, "dim");
    auto options = Fields<SortOptions>::Read(call, given);
    options.descending = call.Flag(descending, "descending");
    return call.Operate(
        options, [=](const auto& chosen, auto&... outputs) { return Sort(*x, outputs..., dim, chosen); });
}

void DescribeKthValue(nb::module_& module) {
    using Options = KthValueOptions;
    Fields<Options> fields(module, "KthValueOptions", "KthValue", "kth_value");
    fields.Add("keepdim", KBEST_MEMBER(keepDim),
               "True gives the results size 1 at `dim`, in place of no axis.");
    fields.AddIndexType();
}

nb::tuple RunKthValue(handle framework, handle array, handle kValue, handle dimValue, handle largest,
                      const nb::dict& given) {
    Call call("kth_value", framework, array, "x");
    call.TakeScalarAsRow();
    const XTensor* const x = &call.First();
    const std::int64_t k = call.Int64(kValue, "k");
    const int dim = call.Int(dimValue, "dim");
    auto options = Fields<KthValueOptions>::Read(call, given);
    options.largest = call.Flag(largest, "largest");
    return call.Operate(options, [=](const auto& chosen, auto&... outputs) {
        return KthValue(*x, outputs..., dim, k, chosen);
    });
}

// A list of shards, or shards that are stacked along the first axis of one array.
class Shards {
public:
    Shards(Call& call, handle source, const char* name) {
        if (nb::isinstance<nb::list>(source)) {
            for (const handle array : source) list_.push_back(&call.Input(array, name));
            return;
        }
        stack_ = &call.Input(source, name);
        if (stack_->order < 2 || stack_->dimSize[0] == 0) {
            call.FailValue(name,
                           MakeMessage("has shape ", stack_->ShapeString(),
                                       " but must hold one or more shards along a first axis of its own"));
        }
    }

    std::int64_t Count() const { return stack_ != nullptr ? stack_->dimSize[0] : std::ssize(list_); }
    XTensor operator[](std::int64_t i) const {
        return stack_ != nullptr ? SelectView(*stack_, 0, i) : View(*list_[i]);
    }

private:
    std::vector<const XTensor*> list_;
    const XTensor* stack_ = nullptr;
};

void DescribeTopKMerge(nb::module_& module) {
    Fields<TopKMergeOptions> fields(module, "TopKMergeOptions", "TopKMerge", "topk_merge");
    RenameBadArgument("TopKMerge", "index", "indices");
    fields.AddIndexType();
    fields.AddStatus();
}

nb::tuple RunTopKMerge(handle framework, handle valuesSource, handle indicesSource, handle kValue,
                       handle dimValue, handle largest, handle offsetsValue, const nb::dict& given) {
    const nb::object first =
        nb::isinstance<nb::list>(valuesSource) ? valuesSource[nb::int_(0)] : nb::borrow(valuesSource);
    Call call("topk_merge", framework, first, "values");
    const std::int64_t k = call.Int64(kValue, "k");
    const int dim = call.Int(dimValue, "dim");
    const Shards shardValues(call, valuesSource, "values");
    const Shards shardIndices(call, indicesSource, "indices");
    const std::int64_t count = shardValues.Count();
    const Words offsets = offsetsValue.is_none() ? Words(count) : call.List(offsetsValue, "offsets");
    for (const auto& [name, size] :
         {std::pair("indices", shardIndices.Count()), std::pair("offsets", std::ssize(offsets))}) {
        if (size != count) call.FailValue(name, MakeMessage("has ", size, " shards but values has ", count));
    }
    auto options = Fields<TopKMergeOptions>::Read(call, given);
    options.largest = call.Flag(largest, "largest");

    // Each run makes its own views, since XLA gives the arrays new addresses each time.
    return call.Operate(options, [=](const TopKMergeOptions& chosen, auto&... outputs) {
        std::vector<std::array<XTensor, 2>> views(count);
        std::vector<TopKShard> shards(count);
        for (std::int64_t i = 0; i < count; ++i) {
            views[i] = {shardValues[i], shardIndices[i]};
            shards[i] = {&views[i].front(), &views[i].back(), offsets[i]};
        }
        return TopKMerge(shards, outputs..., dim, k, chosen);
    });
}

}  // namespace

void BindSelection(nb::module_& module) {
    DescribeTopK(module);
    Define(module, "topk", RunTopK<false>);
    Define(module, "topk_indices", RunTopK<true>);
    Define(module, "plan_topk", ExplainTopK);
    DescribeSort(module);
    Define(module, "sort", RunSort);
    DescribeKthValue(module);
    Define(module, "kth_value", RunKthValue);
    DescribeTopKMerge(module);
    Define(module, "topk_merge", RunTopKMerge);
}

}  // namespace kbest::python
