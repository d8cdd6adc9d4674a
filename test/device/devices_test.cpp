#include <kbest/devices.h>
#include <kbest/error.h>

#include <array>
#include <climits>

#include "helpers.h"

namespace kbest::test {
namespace {

// Grid x and y, then block x and y.
using Shape = std::array<int, 4>;

Shape Shape1D(std::int64_t n, int result = 0) {
    int grid[3] = {7, 7, 7};
    int block[3] = {7, 7, 7};
    EXPECT_EQ(XDevice().GetCudaThread(n, grid, block), result);
    EXPECT_EQ(grid[2] | block[2], 0);
    return {grid[0], grid[1], block[0], block[1]};
}

Shape Shape2D(std::int64_t n, std::int64_t m, int nLimit = INT_MAX, int result = 0) {
    int grid[3] = {7, 7, 7};
    int block[3] = {7, 7, 7};
    EXPECT_EQ(XDevice().GetCudaThread2D(n, m, nLimit, grid, block), result);
    EXPECT_EQ(grid[2] | block[2], 0);
    return {grid[0], grid[1], block[0], block[1]};
}

TEST(LaunchShapeTest, OneDimension) {
    EXPECT_EQ(Shape1D(0, 1), (Shape{0, 0, 0, 0}));
    EXPECT_EQ(Shape1D(1), (Shape{1, 0, 1024, 0}));
    EXPECT_EQ(Shape1D(1024), (Shape{1, 0, 1024, 0}));
    EXPECT_EQ(Shape1D(1025), (Shape{2, 0, 1024, 0}));
}

TEST(LaunchShapeTest, TwoDimensions) {
    EXPECT_EQ(Shape2D(5, 0, INT_MAX, 1), (Shape{0, 0, 0, 0}));
    EXPECT_EQ(Shape2D(1, 1), (Shape{1, 1, 1, 32}));
    EXPECT_EQ(Shape2D(5, 20), (Shape{1, 2, 8, 13}));
    EXPECT_EQ(Shape2D(100, 100), (Shape{1, 13, 128, 8}));
    EXPECT_EQ(Shape2D(32000, 4), (Shape{32, 4, 1024, 1}));
    EXPECT_EQ(Shape2D(32000, 100, 24), (Shape{1000, 4, 32, 32}));
}

TEST(LaunchShapeTest, CeilingsAreExactWhereFloatsAreNot) {
    EXPECT_EQ(Shape1D((1 << 24) + 1)[0], (1 << 14) + 1);
    EXPECT_EQ(Shape1D((1LL << 40) + 1)[0], (1 << 30) + 1);
    EXPECT_EQ(Shape2D((1LL << 40) + 1, 3), (Shape{(1 << 30) + 1, 3, 1024, 1}));
}

TEST(LaunchShapeTest, EveryShapeCoversItsProblemAndFitsABlock) {
    for (int n = 1; n < 3000; n += n / 8 + 1) {
        for (int m = 1; m < 3000; m += m / 8 + 1) {
            const auto [gridX, gridY, x, y] = Shape2D(n, m);
            ASSERT_TRUE(x * y >= 32 && x * y <= 1024 && gridX * x >= n && (gridX - 1) * x < n &&
                        gridY * y >= m && (gridY - 1) * y < m)
                << n << " x " << m;
        }
    }
}

TEST(LaunchShapeTest, BadSizesAreNamed) {
    EXPECT_EQ(Shape2D(1024, 65535)[1], 65535);
    ExpectError<InvalidArgument>("65536 blocks", [] { Shape2D(1024, 65536); });
    ExpectError<InvalidArgument>("holds only 2147483647", [] { Shape1D(INT64_MAX); });
    ExpectError<InvalidArgument>("holds only", [] { Shape2D(INT64_MAX, INT64_MAX); });
    ExpectError<InvalidArgument>("n is -1", [] { Shape1D(-1); });
    ExpectError<InvalidArgument>("nLimit is 0", [] { Shape2D(4, 4, 0); });
}

TEST(DevicesTest, TheListMatchesTheCount) {
    int listed = 0;
    for (const XDevice& gpu : GDevs.GPUs) EXPECT_EQ(gpu.devID, listed++);
    EXPECT_TRUE(GDevs.nGPU == listed);
    EXPECT_EQ(GDevs.WhyNoGPU().empty(), listed > 0);
}

TEST(DevicesTest, AMissingGpuIsABadArgument) {
    const int missing = GDevs.nGPU;
    const std::string named = MakeMessage("devID is ", missing);
    ExpectError<InvalidArgument>("TopK: " + named, [&] { GDevs.CheckDevice(missing, "TopK"); });
    ExpectError<InvalidArgument>(named, [&] { GDevs.GPUs[missing]; });
    ExpectError<InvalidArgument>(named, [&] { const DeviceGuard guard(missing); });
    ExpectError<InvalidArgument>(named, [&] { Stream::Create(missing); });
    ExpectError<InvalidArgument>(named, [&] { GMems.GetMem(missing); });
    ExpectError<InvalidArgument>(named, [&] { const XMem pool(missing); });
    ExpectError<InvalidArgument>(named, [&] { XMemAlloc(missing, 8); });
    ExpectError<InvalidArgument>("devID is -1", [] { GDevs.GetGPU(-1); });
    EXPECT_NO_THROW(const DeviceGuard guard(-1));
}

using GpuDevicesTest = GpuOnlyTest;

TEST_F(GpuDevicesTest, LimitsDescribeTheCard) {
    const XDevice& gpu = GDevs.GPUs[0];
    EXPECT_FALSE(gpu.name.empty());
    EXPECT_GT(gpu.memSize, 256 * kMiB);
    EXPECT_EQ(gpu.GPUWarpSize, 32);
    EXPECT_GT(gpu.limits.multiprocessors, 0);
    EXPECT_GE(gpu.limits.sharedBytesPerBlock, 65536U);
    EXPECT_GE(gpu.limits.sharedBytesPerMultiprocessor, gpu.limits.sharedBytesPerBlock);
    EXPECT_EQ(gpu.limits.maxClusterSize >= 8, gpu.limits.computeCapability >= 90);
    // A whole H100 or H200 takes the non-portable size.
    if (gpu.limits.computeCapability == 90 && gpu.limits.multiprocessors >= 132) {
        EXPECT_EQ(gpu.limits.maxClusterSize, 16);
    }

    int grid[3];
    int block[3];
    EXPECT_EQ(GDevs.GetGridAndBlockSize2D(0, 100, 100, INT_MAX, grid, block), 0);
    EXPECT_EQ((Shape{grid[0], grid[1], block[0], block[1]}), Shape2D(100, 100));
}

}  // namespace
}  // namespace kbest::test
