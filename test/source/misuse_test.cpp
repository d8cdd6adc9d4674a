// Calls that are easy to get wrong fail to compile, do what they seem to, or say who refused them.
#include <gmock/gmock.h>
#include <kbest/kbest.h>

#include <sstream>
#include <type_traits>

#include "support/devices.h"

namespace kbest::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

// The call compiles with a tensor as `x`, and not with a pointer to one.
#define EXPECT_TAKES_NO_POINTER(...)                                     \
    do {                                                                 \
        const auto call = [](auto& x) -> decltype(void(__VA_ARGS__)) {}; \
        EXPECT_TRUE((std::is_invocable_v<decltype(call), XTensor&>));    \
        EXPECT_FALSE((std::is_invocable_v<decltype(call), XTensor*&>));  \
    } while (false)

TEST(MisuseTest, TopKTakesNoPointerAsItsInput) {
    XTensor out;
    EXPECT_TAKES_NO_POINTER(TopK(x, out, out, 1, 2));
    EXPECT_TAKES_NO_POINTER(TopK(x, out, out, 1, 2, true));
    EXPECT_TAKES_NO_POINTER(TopK(x, out, out, 1, 2, {.largest = false}));
    EXPECT_TAKES_NO_POINTER(TopK(x, out, 1, 2, {.largest = false}));
    EXPECT_TAKES_NO_POINTER(TopK(x, 1, 2, {.largest = false}));
    EXPECT_TAKES_NO_POINTER(CudaTopKRadixSelect(x, out, out, 1, 2));
}

TEST(MisuseTest, CopiesFilesAndPrintingTakeNoPointer) {
    XTensor other;
    std::ostringstream stream;
    EXPECT_TAKES_NO_POINTER(CopyValues(x, other));
    EXPECT_TAKES_NO_POINTER(CopyValues(other, x));
    EXPECT_TAKES_NO_POINTER(CopyValues(x, x, {}));
    EXPECT_TAKES_NO_POINTER(CopyToDevice(x, -1));
    EXPECT_TAKES_NO_POINTER(WriteNpy("a.npy", x));
    EXPECT_TAKES_NO_POINTER(WriteNpy(stream, x));
    EXPECT_TAKES_NO_POINTER(ToString(x));
    EXPECT_TAKES_NO_POINTER(ElementToString(x, 0));
    EXPECT_TAKES_NO_POINTER(Overlaps(x, other));
    EXPECT_TAKES_NO_POINTER(Overlaps(other, x));
    EXPECT_TAKES_NO_POINTER(OverlapsItself(x));
}

TEST(MisuseTest, EmptyBracesAfterAnArrayAreOptions) {
    const float scores[] = {3, 8, 1, 9};
    EXPECT_THAT(TopK(scores, 2, {}).index, ElementsAre(3, 1));
    EXPECT_THAT(TopK(scores, 3, std::size_t{2}).index, ElementsAre(1, 0));
}

TEST(MisuseTest, AClusterLimitMustBeAPowerOfTwo) {
    const DeviceLimits limits{.multiprocessors = 100,
                              .threadsPerMultiprocessor = 2048,
                              .blocksPerMultiprocessor = 32,
                              .sharedBytesPerMultiprocessor = 100000,
                              .sharedBytesPerBlock = 100000,
                              .maxClusterSize = 6};
    EXPECT_THAT(
        [&] {
            PlanTopK({2, 64000}, X_FLOAT, 1, 4, limits);
        },
        ThrowsMessage<InvalidArgument>(HasSubstr("maxClusterSize is 6 but must be a power of two")));
}

using FullPoolTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(FullPoolTest);

TEST_P(FullPoolTest, TheMessageNamesTheCallerTheTensorAndTheCap) {
    XMem pool(devID, FREE_ON_THE_FLY);
    pool.SetCap(512);
    const auto isRefusedBy = [](const char* caller) {
        return ThrowsMessage<OutOfMemory>(
            AllOf(StartsWith(caller), HasSubstr("float32 [4, 100]"), HasSubstr("cap is 512")));
    };
    XTensor a;
    EXPECT_THAT([&] { InitTensor2DV2(&a, 4, 100, X_FLOAT, devID, &pool); }, isRefusedBy("InitTensor: "));
    InitTensor2D(&a, 4, 200, X_FLOAT, devID);
    EXPECT_THAT([&] { TopK(a, 1, 100, {.context = {.mem = &pool}}); }, isRefusedBy("TopK: "));
}

}  // namespace
}  // namespace kbest::test
