// A wrong call says what to change, and writes nothing.
#include <gmock/gmock.h>
#include <kbest/kbest.h>

#include <functional>
#include <string>
#include <utility>

#include "support/devices.h"
#include "support/topk_case.h"

namespace kbest::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using testing::StartsWith;

constexpr int kMark = 77;

class TopKErrorTest : public DeviceTest {
protected:
    void SetUp() override {
        DeviceTest::SetUp();
        if (IsSkipped() || HasFatalFailure()) return;
        a = Make({4, 5}, X_FLOAT);
        b = Make({4, 2}, X_FLOAT);
        index = Make({4, 2}, X_INT);
        a.SetZeroAll();
    }

    [[nodiscard]] XTensor Make(const Shape& shape, TENSOR_DATA_TYPE type) const {
        XTensor tensor = MakeTensor(shape, type, devID);
        tensor.SetDataFixed(kMark);
        return tensor;
    }

    void ExpectError(const std::function<void()>& call, const std::string& message) const {
        EXPECT_THAT(call,
                    testing::ThrowsMessage<InvalidArgument>(AllOf(StartsWith("TopK"), HasSubstr(message))));
        EXPECT_THAT(a.ToVector<float>(), Each(0)) << message;
        EXPECT_THAT(b.ToVector<float>(), Each(kMark)) << message;
        EXPECT_THAT(index.ToVector<int>(), Each(kMark)) << message;
    }

    void ExpectOptionsError(const TopKOptions& options, const std::string& message) {
        ExpectError([&] { TopK(a, b, index, 1, 2, options); }, message);
    }

    XTensor a, b, index;
};
KBEST_TEST_ON_ALL_DEVICES(TopKErrorTest);

TEST_P(TopKErrorTest, BadK) {
    ExpectError([&] { TopK(a, b, index, 1, 6); }, "k is 6 but dim 1 of shape [4, 5] has only 5 items");
    ExpectError([&] { TopK(a, 1, -1); }, "k is -1 but must be at least 0");
    ExpectError([&] { TopK(a, b, index, 1, (std::int64_t{1} << 32) + 2); }, "k is 4294967298");
    ExpectError([&] { TopK(MakeTensor({0, 5}, X_FLOAT, devID), 1, 6); }, "k is 6");
    ExpectError([&] { PlanTopK(a, 1, 6); }, "k is 6");
}

TEST_P(TopKErrorTest, BadDim) {
    ExpectError([&] { TopK(a, b, index, 2, 2); }, "[4, 5]");
    ExpectError([&] { TopK(a, b, index, -3, 2); }, "-3");
    ExpectError([&] { TopK(Make({}, X_FLOAT), 0, 1); }, "dim");
}

TEST_P(TopKErrorTest, TooLongARow) {
    const XTensor broadcast = WrapStrided(a.data, {std::int64_t{1} << 31}, {0}, X_FLOAT, devID);
    ExpectError([&] { TopK(broadcast, 0, 1); }, "has 2147483648 items but the limit is 2147483647");
}

TEST_P(TopKErrorTest, WrongShapes) {
    ExpectError([&] { TopK(a, b, index, 1, 3); },
                "the values output has shape [4, 2] but k = 3 along dim 1 of shape [4, 5] needs [4, 3]");
    ExpectError([&] { TopK(a, b, Make({3, 2}, X_INT), 1, 2); }, "the index output has shape [3, 2]");
    ExpectError([&] { TopK(a, Make({4, 2, 1}, X_FLOAT), index, 1, 2); }, "has shape [4, 2, 1]");
}

TEST_P(TopKErrorTest, WrongTypes) {
    ExpectError([&] { TopK(a, Make({4, 2}, X_DOUBLE), index, 1, 2); }, "is float64 but the input is float32");
    ExpectError([&] { TopK(a, b, Make({4, 2}, X_INT8), 1, 2); }, "is int8 but must be int32 or int64");
    ExpectError([&] { TopK(a, 1, 2, {.indexType = X_FLOAT}); }, "is float32 but must be int32 or int64");
}

TEST_P(TopKErrorTest, MissingTensors) {
    ExpectError([&] { _TopK(nullptr, &b, &index, 1, 2); }, "the input is a null pointer");
    ExpectError([&] { _TopK(&a, nullptr, &index, 1, 2); }, "the values output is a null pointer");
    ExpectError([&] { TopK(XTensor(), b, index, 1, 2); }, "the input");
    ExpectError([&] { TopK(a, b, XTensor(), 1, 2); }, "the index output");

    const int shapeOnly[] = {-4, 5};
    ExpectError([&] { TopK(XTensor(2, shapeOnly, X_FLOAT, 1, devID, nullptr), b, index, 1, 2); },
                "the input");
}

TEST_P(TopKErrorTest, UnwritableOutputs) {
    ExpectError([&] { TopK(a, View(std::as_const(b)), index, 1, 2); }, "the values output");
    ExpectError(
        [&] {
            TopK(a, b, WrapStrided(index.data, {4, 2}, {0, 1}, X_INT, devID), 1, 2);
        },
        "the index output");
}

TEST_P(TopKErrorTest, Overlaps) {
    ExpectError([&] { TopK(a, a, 1, 5); }, "the values output overlaps the input");
    ExpectError([&] { TopK(a, SliceView(a, 1, 3, 5), index, 1, 2); }, "the values output overlaps the input");
    ExpectError(
        [&] {
            TopK(a, b, WrapTensor(b.data, {4, 2}, X_INT, devID), 1, 2);
        },
        "the index output overlaps the values output");
    const XTensor lengths = SelectView(index, 1, 0);
    ExpectOptionsError({.lengths = &lengths}, "the index output overlaps the lengths");
}

TEST_P(TopKErrorTest, BadLengths) {
    const XTensor real = Make({4}, X_FLOAT);
    ExpectOptionsError({.lengths = &real}, "the lengths tensor is float32 but must be int32 or int64");
    for (const Shape& shape : {Shape{5}, Shape{4, 5}, Shape{1, 4}, Shape{4, 1, 1}, Shape{}}) {
        const XTensor lengths = Make(shape, X_INT);
        ExpectOptionsError({.lengths = &lengths},
                           shape.ToString() + " but dim 1 of shape [4, 5] needs [4, 1]");
    }
}

TEST_P(TopKErrorTest, BadOptions) {
    ExpectOptionsError({.algorithm = static_cast<TopKAlgorithm>(9)}, "the algorithm is 9");
    ExpectOptionsError({.limits = DeviceLimits{}}, "limits.multiprocessors is 0 but must be at least 1");
}

TEST_P(TopKErrorTest, BadScratch) {
    const TopKOptions sort = {.algorithm = TopKAlgorithm::Sort};
    const XTensor input = Make({2, 100000}, X_FLOAT);
    const std::size_t bytes = PlanTopK(input, 1, 50000, sort).scratchBytes;
    ASSERT_GT(bytes, 0U);

    TopKOptions options = sort;
    options.context = {.scratch = a.data, .scratchBytes = 80};
    ExpectError([&] { TopK(input, 1, 50000, options); }, std::to_string(bytes));
    options.context = {.scratch = input.data, .scratchBytes = bytes};
    ExpectError([&] { TopK(input, 1, 50000, options); }, "the context's scratch overlaps the input");
}

// These need two devices: the parameter's GPU and the CPU.
class TopKGpuErrorTest : public TopKErrorTest {};
INSTANTIATE_TEST_SUITE_P(Gpu, TopKGpuErrorTest, testing::Values(0));

TEST_P(TopKGpuErrorTest, MixedDevices) {
    ExpectError([&] { TopK(a, MakeTensor({4, 2}), index, 1, 2); }, "is on the CPU but the input is on GPU 0");
    ExpectError([&] { TopK(MakeTensor({4, 5}), b, index, 1, 2); }, "is on GPU 0 but the input is on the CPU");
    ExpectError([&] { TopK(a, b, MakeTensor({4, 2}, X_INT), 1, 2); }, "the index output is on the CPU");
    const XTensor lengths = MakeTensor({4}, X_INT);
    ExpectOptionsError({.lengths = &lengths}, "the lengths tensor is on the CPU");
    ExpectOptionsError({.context = {.mem = GMems.GetMem(-1)}}, "the context's pool is on the CPU");
}

TEST_P(TopKGpuErrorTest, LimitsBeyondTheCard) {
    DeviceLimits limits = GDevs.GetGPU(devID).limits;
    limits.sharedBytesPerBlock = limits.sharedBytesPerMultiprocessor = 1 << 20;
    ExpectOptionsError({.limits = limits}, "limits.sharedBytesPerBlock is 1048576 but GPU 0 has only");
}

TEST_P(TopKGpuErrorTest, AForcedFamilyThatDoesNotFit) {
    const XTensor input = Make({300000}, X_FLOAT);
    for (const TopKAlgorithm family : {TopKAlgorithm::Heap, TopKAlgorithm::Radix}) {
        ExpectError(
            [&] { TopK(input, 0, 200000, {.algorithm = family}); },
            MakeMessage("k is 200000 but the ", TopKAlgorithmName(family), " algorithm takes at most"));
    }
}

}  // namespace
}  // namespace kbest::test
