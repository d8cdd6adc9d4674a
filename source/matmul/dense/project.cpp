// Project's front. It is a Dense with a shortlist, and with float64 too.
#include <kbest/project.h>
#include <kbest/tensor_view.h>

#include "core/dense_rows.h"
#include "core/faults.h"
#include "matmul/dense/front.h"
#include "matmul/dense/stage.h"

namespace kbest {
namespace project {
namespace {

using core::Stages;

constexpr const char* kLogitsName = "the logits output";

// Returns the number of logits in a row.
std::int64_t ReadInputs(core::Call& call, const XTensor* weight, const ProjectOptions& options) {
    const core::Named weights{weight, "the weight"};
    call.Arguments::Read(weights);
    core::CheckSameType(call.Op(), weights, call.First());
    if (weight->order != 2 || weight->dimSize[1] != call.Length() || call.Length() == 0) {
        call.Fail("the weight has shape ", weight->ShapeString(),
                  " but must be [words, width], where the input of shape ", call.Input().ShapeString(),
                  " has a width of at least 1");
    }
    if (options.bias != nullptr) {
        call.Arguments::Read({options.bias, "the bias"});
        core::CheckSameType(call.Op(), {options.bias, "the bias"}, weights);
        core::CheckShape(call.Op(), {options.bias, "the bias"}, {weight->dimSize[0]});
    }
    if (options.shortlist != nullptr) {
        call.Arguments::Read({options.shortlist, "shortlist"}, core::kIndexTypes);
        core::CheckShape(call.Op(), {options.shortlist, "shortlist"}, {options.shortlist->unitNum});
        if (weight->unitNum == 0) call.Fail("shortlist is given but the weight has no words");
    }
    const std::int64_t n = options.shortlist != nullptr ? options.shortlist->unitNum : weight->dimSize[0];
    dense::CheckSizes(call, n);
    if (options.status != nullptr && options.shortlist == nullptr)
        call.Fail("there is a status but no shortlist for it");
    call.WriteStatus(options.status, {n});
    return n;
}

void Run(const XTensor* hidden, const XTensor* weight, core::Target logits, const ProjectOptions& options) {
    core::Call call("Project", hidden, -1, options.context, core::kRealTypes);
    const std::int64_t n = ReadInputs(call, weight, options);
    if (logits.isNew) {
        call.Make(logits, call.ShapeOf(core::Sized("n", AlignedRowStride(n))), hidden->dataType);
        *logits.tensor = SliceView(*logits.tensor, -1, 0, n);
    }
    call.Write(core::kOutput, logits.tensor, kLogitsName, core::Sized("n", n), hidden->dataType);
    core::CheckSameType(call.Op(), {logits.tensor, kLogitsName}, call.First());

    Stages::Run(call, [&](Stages& stages) {
        if (options.shortlist != nullptr)
            core::SettleByRange(stages, *options.shortlist, weight->dimSize[0] - 1,
                                core::Cause::kShortlistWord);
        if (call.WritesNothing()) return;
        const core::DenseRows results(stages, logits.tensor, 1, /*isRead=*/false);
        dense::Apply(stages, {.input = core::ReadRows(stages, hidden),
                              .parts = {{dense::Borrow(*weight), core::ReadRows(stages, options.bias)(0)}},
                              .output = results.Get(),
                              .allowTF32 = options.allowTF32,
                              .shortlist = options.shortlist != nullptr ? core::TableOf(*options.shortlist, 0)
                                                                        : core::Table{},
                              .mayReorderSums = true});
        results.Store(stages, *logits.tensor);
    });
}

}  // namespace
}  // namespace project

XTensor Project(InputTensor hidden, InputTensor weight, const ProjectOptions& options) {
    XTensor logits;
    project::Run(hidden.tensor, weight.tensor, core::New(logits), options);
    return logits;
}

void Project(InputTensor hidden, InputTensor weight, OutputTensor logits, const ProjectOptions& options) {
    project::Run(hidden.tensor, weight.tensor, logits.tensor, options);
}

void _Project(const XTensor* hidden, const XTensor* weight, XTensor* logits, const ProjectOptions& options) {
    project::Run(hidden, weight, logits, options);
}

}  // namespace kbest
