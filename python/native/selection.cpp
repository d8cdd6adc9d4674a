// topk, sort and topk_merge.
#include <kbest/error.h>
#include <kbest/sort.h>
#include <kbest/topk.h>
#include <kbest/topk_merge.h>

#include <vector>

#include "bindings.h"
#include "fields.h"

namespace kbest::python {
namespace {

using nb::handle;

// Runs an operator that returns values and their index. `plan` is its value form, and `run` takes the
// outputs.
template <class Options, class Plan, class Run>
nb::tuple Select(Call& call, Options& options, const Plan& plan, const Run& run) {
    const auto shapes = call.Prepare(options, plan);
    Array values = call.Output(shapes.values);
    Array indices = call.Output(shapes.index);
    call.Run([&] { run(values.tensor, indices.tensor); });
    return nb::make_tuple(values.object, indices.object);
}

void DescribeTopK(nb::module_& module) {
    using Options = TopKOptions;
    Fields<Options> fields(module, "TopKOptions", "TopK", "topk");
    fields.Add("lengths", KBEST_MEMBER(lengths),
               "How many leading items of each row take part: an int32 or int64 array with x's shape without "
               "`dim`. Slots that a short row cannot fill get index -1 and the type's worst value.");
    fields.Add("algorithm", KBEST_MEMBER(algorithm),
               "All give the same result. One that cannot take the problem raises ValueError.",
               ChoiceKind<TopKAlgorithm>({"auto", "heap", "radix", "sort"}));
    fields.AddIndexType();
    fields.AddStatus();
}

nb::tuple RunTopK(handle framework, handle x, handle kValue, handle dimValue, handle largest, handle sorted,
                  const nb::dict& given) {
    Call call("topk", framework, x, "x");
    const std::int64_t k = call.Int64(kValue, "k");
    const int dim = call.Int(dimValue, "dim");
    auto options = Fields<TopKOptions>::Read(call, given);
    options.largest = call.Flag(largest, "largest");
    options.isSorted = call.Flag(sorted, "sorted");
    return Select(
        call, options, [&] { return TopK(call.First(), dim, k, options); },
        [&](XTensor& values, XTensor& index) { TopK(call.First(), values, index, dim, k, options); });
}

void DescribeSort(nb::module_& module) {
    using Options = SortOptions;
    Fields<Options> fields(module, "SortOptions", "Sort", "sort");
    fields.Add("algorithm", KBEST_MEMBER(algorithm),
               "How a GPU sorts. All give the same result, but 'block' refuses long rows.",
               ChoiceKind<SortAlgorithm>({"auto", "block", "merge", "radix"}));
    fields.AddIndexType();
}

nb::tuple RunSort(handle framework, handle x, handle dimValue, handle descending, const nb::dict& given) {
    Call call("sort", framework, x, "x");
    const int dim = call.Int(dimValue, "dim");
    auto options = Fields<SortOptions>::Read(call, given);
    options.descending = call.Flag(descending, "descending");
    return Select(
        call, options, [&] { return Sort(call.First(), dim, options); },
        [&](XTensor& values, XTensor& index) { Sort(call.First(), values, index, dim, options); });
}

// The tensors of a list of shards, or of shards that are stacked along the first axis of one array.
std::vector<XTensor> ReadShards(Call& call, handle source, const char* name) {
    std::vector<XTensor> shards;
    if (nb::isinstance<nb::list>(source)) {
        for (const handle array : source) shards.push_back(View(call.Input(array, name)));
        return shards;
    }
    const XTensor& stack = call.Input(source, name);
    if (stack.order < 2 || stack.dimSize[0] == 0) {
        call.FailValue(name, MakeMessage("has shape ", stack.ShapeString(),
                                         " but must hold one or more shards along a first axis of its own"));
    }
    for (std::int64_t i = 0; i < stack.dimSize[0]; ++i) shards.push_back(SelectView(stack, 0, i));
    return shards;
}

void DescribeTopKMerge(nb::module_& module) {
    Fields<TopKMergeOptions> fields(module, "TopKMergeOptions", "TopKMerge", "topk_merge");
    RenameBadArgument("TopKMerge", "index", "indices");
    fields.AddIndexType();
    fields.AddStatus();
}

nb::tuple RunTopKMerge(handle framework, handle first, handle valuesSource, handle indicesSource,
                       handle kValue, handle offsetsValue, handle dimValue, handle largest,
                       const nb::dict& given) {
    Call call("topk_merge", framework, first, "values");
    const std::int64_t k = call.Int64(kValue, "k");
    const int dim = call.Int(dimValue, "dim");
    const std::vector<XTensor> shardValues = ReadShards(call, valuesSource, "values");
    const std::vector<XTensor> shardIndices = ReadShards(call, indicesSource, "indices");
    const std::size_t count = shardValues.size();
    const Words offsets = offsetsValue.is_none() ? Words(count) : call.List(offsetsValue, "offsets");
    for (const auto& [name, size] :
         {std::pair("indices", shardIndices.size()), std::pair("offsets", offsets.size())}) {
        if (size != count) call.FailValue(name, MakeMessage("has ", size, " shards but values has ", count));
    }
    std::vector<TopKShard> shards(count);
    for (std::size_t i = 0; i < count; ++i) shards[i] = {&shardValues[i], &shardIndices[i], offsets[i]};
    auto options = Fields<TopKMergeOptions>::Read(call, given);
    options.largest = call.Flag(largest, "largest");
    return Select(
        call, options, [&] { return TopKMerge(shards, dim, k, options); },
        [&](XTensor& values, XTensor& index) { TopKMerge(shards, values, index, dim, k, options); });
}

}  // namespace

void BindSelection(nb::module_& module) {
    DescribeTopK(module);
    Define(module, "topk", RunTopK);
    DescribeSort(module);
    Define(module, "sort", RunSort);
    DescribeTopKMerge(module);
    Define(module, "topk_merge", RunTopKMerge);
}

}  // namespace kbest::python
