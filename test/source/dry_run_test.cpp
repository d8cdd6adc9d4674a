// Shapes and scratch from shapes alone.
#include <kbest/kbest.h>

#include <functional>

#include "support/devices.h"
#include "support/errors.h"
#include "support/numbers.h"

namespace kbest::test {
namespace {

using DryRunTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(DryRunTest);

// Each gives one of its outputs for [3, 4, 70000] of float32 and [3, 4] of float32.
using AnyOperator = std::function<XTensor(const XTensor& a, const XTensor& small, const Context& context)>;

const AnyOperator kDryOperators[] = {
    [](auto& a, auto&, auto& context) { return TopK(a, 2, 5000, {.context = context}).index; },
    [](auto& a, auto&, auto& context) { return Sort(a, 2, {.context = context}).values; },
    [](auto& a, auto&, auto& context) { return KthValue(a, 2, 9, {.context = context}).values; },
    [](auto& a, auto&, auto& context) { return TopKDistinct(a, 2, 9, {.context = context}).count; },
    [](auto& a, auto&, auto& context) { return ReduceSum(a, 2, {.context = context}); },
    [](auto& a, auto&, auto& context) { return CumSum(a, 2, {.context = context}); },
    [](auto& a, auto&, auto& context) { return LogSoftmax(a, 2, {.context = context}); },
    [](auto& a, auto& small, auto& context) { return BeamStep(a, small, 8, {.context = context}).words; },
    [](auto& a, auto&, auto& context) {
        return Sample(SelectView(a, 0, 0), {.seed = 1, .context = context}).words;
    },
    [](auto& a, auto& small, auto& context) {
        return SumDim(a, SelectView(small, 0, 0), 1, {.context = context});
    },
    [](auto& a, auto& small, auto& context) { return MatrixMul(small, a, {.context = context}); }};

TEST_P(DryRunTest, GivesTheShapeAndExactlyTheScratchOfTheRealCall) {
    const XTensor a = Marked({3, 4, 70000}, X_FLOAT, devID);
    const XTensor small = Marked({3, 4}, X_FLOAT, devID);
    for (const AnyOperator& call : kDryOperators) {
        SCOPED_TRACE(&call - kDryOperators);
        std::size_t bytes = 0;
        const XTensor shape = call(ShapeOnly(a.GetShape(), X_FLOAT, devID), ShapeOnly({3, 4}, X_FLOAT, devID),
                                   {.dryRun = &bytes});
        EXPECT_EQ(shape.data, nullptr);

        const XTensor scratch = MakeTensor({static_cast<std::int64_t>(bytes) + 1}, X_INT8, devID);
        const XTensor real = call(a, small, {.scratch = scratch.data, .scratchBytes = bytes});
        EXPECT_EQ(shape.GetShape(), real.GetShape());
        EXPECT_EQ(shape.dataType, real.dataType);
        if (bytes == 0) continue;
        EXPECT_REFUSED(call(a, small, {.scratch = scratch.data, .scratchBytes = bytes - 1}),
                       "bytes of scratch");
    }
}

TEST_P(DryRunTest, ChecksButWritesNothing) {
    std::size_t bytes = 0;
    const XTensor a = TensorOf({3}, {1, 2, 3}, devID);
    XTensor b = Marked({2}, X_FLOAT, devID);
    TopK(a, b, 0, 2, {.context = {.dryRun = &bytes}});
    EXPECT_TRUE(IsAllMarked(b));
    EXPECT_REFUSED(TopK(a, 0, 4, {.context = {.dryRun = &bytes}}), "k is 4");
    EXPECT_REFUSED(TopK(ShapeOnly({3}, X_FLOAT, devID), 0, 1), "its data is null");
}

}  // namespace
}  // namespace kbest::test
