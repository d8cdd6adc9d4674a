// Project's front: check, and choose between a BLAS and plain dot products.
#include <kbest/blas.h>
#include <kbest/project.h>
#include <kbest/tensor_view.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "core/faults.h"
#include "core/rows.h"
#include "matmul/project/problem.h"
#include "matmul/stage.h"
#include "pointwise/gather/stage.h"

namespace kbest {
namespace project {
namespace {

using core::Stages;

constexpr const char* kLogitsName = "the logits output";

// With many rows, a BLAS earns back what it spends on copying the weights. On Zen 3 with 32,128 x 512 of
// float32, OpenBLAS takes 1.4 times as long as plain dot products for 32 rows, and as long for about 60.
constexpr std::int64_t kMostCpuDotRows = 32;
// cuBLAS's fast kernels need a multiple of 16 bytes.
constexpr std::int64_t kGpuWordMultiple = 8;

// Returns the number of logits in a row.
std::int64_t ReadInputs(core::Call& call, const XTensor* weight, const ProjectOptions& options) {
    constexpr std::int64_t kLimit = std::numeric_limits<int>::max();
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
    const std::int64_t largest = std::max({n, call.Length(), call.Input().unitNum / call.Length()});
    if (largest > kLimit)
        call.Fail("the rows, the width or the words number ", largest, " but the limit is ", kLimit);
    if (options.status != nullptr && options.shortlist == nullptr)
        call.Fail("there is a status but no shortlist for it");
    call.WriteStatus(options.status, {n});
    return n;
}

// The rows of the shortlist's words, dense in scratch.
Table Pick(Stages& stages, const Table& all, const Table& shortlist) {
    const int devID = stages.GetArguments().DevID();
    const Table picked = stages.NewTable({.outer = shortlist.length}, all.length, all.type);
    const XTensor words =
        WrapStrided(shortlist.data, {shortlist.length}, {shortlist.strides.along}, shortlist.type, devID);
    // The front reports bad words itself, so Gather's reports lead nowhere. The filler is a NaN in every
    // float type, which makes such a word's logits NaN.
    gather::TakeRows(stages, core::TensorOf(all, devID), words, core::TensorOf(picked, devID),
                     {.filler = 0xFF});
    return picked;
}

// As [batch, rows, length], with one matrix if the rows have one axis.
XTensor MatricesOf(const Table& table, int devID) {
    XTensor rows = core::TensorOf(table, devID);
    return table.inner == 1 ? TransposeView(rows, 0, 1) : View(rows);
}

// The first n logits of each row.
void MultiplyByBlas(Stages& stages, const Dots& dots, std::int64_t n, bool allowTF32) {
    const int devID = stages.GetArguments().DevID();
    const Table& weight = dots.weight;
    const XTensor columns = WrapStrided(weight.data, {weight.length, n},
                                        {weight.strides.along, weight.strides.outer}, weight.type, devID);
    XTensor logits = MatricesOf(dots.logits.Slice(0, n), devID);
    XTensor bias;
    if (dots.bias.IsPresent())
        bias = WrapStrided(dots.bias.data, {n}, {dots.bias.strides.outer}, weight.type, devID);
    matmul::Multiply(stages, MatricesOf(dots.hidden, devID), columns, logits, matmul::Pairing::kAllPairs,
                     {.allowTF32 = allowTF32, .bias = dots.bias.IsPresent() ? &bias : nullptr});
}

void Compute(Stages& stages, Dots dots, bool allowTF32) {
    const bool hasDots = dots.hidden.type != X_DOUBLE;
    // With words side by side in memory, a word's own weights lie too far apart.
    const bool readsWords = dots.weight.strides.along == 1 || dots.shortlist.IsPresent();
    if (stages.Gpu() == nullptr && hasDots) {
        if (readsWords && dots.hidden.RowCount() <= kMostCpuDotRows) return RunCpu(stages, dots);
        // Planning opens no library, so it takes enough scratch for either way.
        if (!stages.IsRunning()) {
            stages.Briefly([&] { RunCpu(stages, dots); });
        } else if (!detail::HasTunedCblas(stages.GetArguments().Op())) {
            return RunCpu(stages, dots);
        }
    }

    if (const Table shortlist = std::exchange(dots.shortlist, {}); shortlist.IsPresent()) {
        dots.weight = Pick(stages, dots.weight, shortlist);
        if (dots.bias.IsPresent()) dots.bias = Pick(stages, dots.bias, shortlist);
    }
    const std::int64_t n = dots.logits.length;
    // Only the kernels that use tensor cores mind an odd size.
    const bool mindsSize = dots.hidden.type != X_FLOAT || allowTF32;
    const bool splits = stages.Gpu() != nullptr && hasDots && (mindsSize || n < kGpuWordMultiple);
    dots.first = splits ? n - n % kGpuWordMultiple : n;
    if (dots.first < n) stages.Do([] {}, [&] { RunCuda(dots, stages.GpuStream()); });
    if (dots.first > 0) MultiplyByBlas(stages, dots, dots.first, allowTF32);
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

    const auto report = [&](Stages& stages) {
        if (options.shortlist != nullptr)
            core::SettleByRange(stages, *options.shortlist, weight->dimSize[0] - 1,
                                core::Cause::kShortlistWord);
    };
    if (call.WritesNothing()) return Stages::Run(call, report);
    core::RunRows(call, [&](Stages& stages, const core::Rows& rows) {
        Dots dots{rows[core::kInput], core::TableOf(*weight, 1), {}, rows[core::kOutput]};
        if (options.bias != nullptr) dots.bias = core::TableOf(*options.bias, 1);
        if (options.shortlist != nullptr) dots.shortlist = core::TableOf(*options.shortlist, 0);
        report(stages);
        Compute(stages, dots, options.allowTF32);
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
