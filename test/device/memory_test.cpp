#include <kbest/error.h>
#include <kbest/memory.h>

#include "helpers.h"

namespace kbest::test {
namespace {

using Ints = std::vector<int>;
using MemoryTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(MemoryTest);

TEST_P(MemoryTest, CopiesFollowTheStream) {
    const Stream stream = Stream::Create(devID);
    const auto source = Upload(Ints{1, 2, 3}, devID, stream);
    void* const target = XMemAlloc(devID, 12);
    XMemCopyAsync(target, devID, source.get(), devID, 12, stream);
    XMemSet(devID, source.get(), 0, 8, stream);
    EXPECT_EQ(Download<int>(target, devID, 3, stream), (Ints{1, 2, 3}));
    EXPECT_EQ(Download<int>(source.get(), devID, 3, stream), (Ints{0, 0, 3}));
    XMemFree(devID, target);
}

TEST_P(MemoryTest, APitchedCopyLeavesTheGaps) {
    const Ints source{1, 2, 3, 4, 5, 6};
    const auto target = Upload(Ints(8, 0), devID);
    XMemCopy2D(target.get(), 16, devID, source.data(), 12, -1, 8, 2);
    EXPECT_EQ(Download<int>(target.get(), devID, 8), (Ints{1, 2, 0, 0, 4, 5, 0, 0}));
}

TEST_P(MemoryTest, AFillWritesExactlyItsItems) {
    for (const std::size_t count : {1, 2, 3, 1000, 1025}) {
        for (const double item : {0.0, -1.5}) {
            std::vector<double> expected(count + 2, 9);
            const auto memory = Upload(expected, devID);
            XMemFill(devID, memory.get() + 1, &item, sizeof item, count);
            std::fill_n(expected.begin() + 1, count, item);
            EXPECT_EQ(Download<double>(memory.get(), devID, count + 2), expected);
        }
    }
}

TEST_P(MemoryTest, EmptyRangesNeedNoPointer) {
    EXPECT_EQ(XMemAlloc(devID, 0), nullptr);
    EXPECT_NO_THROW(XMemCopy(nullptr, devID, nullptr, -1, 0));
    EXPECT_NO_THROW(XMemSet(devID, nullptr, 0, 0));
    EXPECT_NO_THROW(XMemFill(devID, nullptr, nullptr, 4, 0));
}

TEST_P(MemoryTest, BadRangesThrow) {
    int host[4] = {};
    const auto memory = Upload(Ints(4, 0), devID);
    ExpectError<InvalidArgument>("null", [&] { XMemCopy(nullptr, devID, host, -1, 4); });
    ExpectError<InvalidArgument>("pitch is 4",
                                 [&] { XMemCopy2D(memory.get(), 4, devID, host, 8, -1, 8, 2); });
    ExpectError<InvalidArgument>("overflow", [&] { XMemFill(devID, memory.get(), host, 4, SIZE_MAX); });
}

}  // namespace
}  // namespace kbest::test
