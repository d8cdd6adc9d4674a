// A pool driven as NiuTensor's callers drive it.
#include <kbest/error.h>

#include "helpers.h"

namespace kbest::test {
namespace {

using NiuTensorPoolTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(NiuTensorPoolTest);

TEST_P(NiuTensorPoolTest, StandardPiecesAreApartAndUsedAgain) {
    XMem pool;
    pool.Initialize(devID, FREE_ON_THE_FLY, 1024, 1000, 0);
    pool.SetIndex(10000, 32);
    void* const first = pool.AllocStandard(devID, 3000);
    void* const second = pool.AllocStandard(devID, 3000);
    XMemSet(devID, first, 1, 3000);
    XMemSet(devID, second, 2, 3000);
    EXPECT_TRUE(AllBytesAre(1, first, devID, 3000));

    pool.ReleaseStandard(devID, first, 3000);
    ExpectError<InvalidArgument>("released already", [&] { pool.ReleaseStandard(devID, first, 3000); });
    EXPECT_EQ(pool.AllocStandard(devID, 3000, true), first);
    EXPECT_TRUE(AllBytesAre(2, second, devID, 3000));
}

TEST_P(NiuTensorPoolTest, AnEmptyStandardPieceCanBeReleased) {
    XMem pool(devID, FREE_ON_THE_FLY);
    pool.ReleaseStandard(devID, pool.AllocStandard(devID, 0), 0);
    EXPECT_EQ(pool.GetStats().reservedBytes, 0U);
}

TEST_P(NiuTensorPoolTest, BufLocksNest) {
    XMem pool(devID);
    pool.LockBuf();
    pool.AllocBuf(devID, 100);
    pool.LockBuf();
    pool.AllocBuf(devID, 20);
    EXPECT_EQ(pool.GetBufUsed(), 120U);
    pool.ReleaseBuf(devID, 20);
    pool.UnlockBuf();
    pool.ReleaseBuf(devID, 100);
    pool.UnlockBuf();
    EXPECT_EQ(pool.GetBufUsed(), 0U);
}

}  // namespace
}  // namespace kbest::test
