// What operators take from a pool and give back is used again, whatever the pool's mode.
#include <kbest/kbest.h>

#include <functional>

#include "support/devices.h"

namespace kbest::test::pool_growth_test {

class PoolGrowthTest : public DeviceTest {
protected:
    // Calls step(logits, context) 400 times on a pool of each mode, which may grow only in the first ten.
    void ExpectFlat(const std::function<void(const XTensor&, const Context&)>& step) const {
        for (const MEMPOOL_MODE mode : {UNI_FREE, FREE_ON_THE_FLY}) {
            XMem pool(devID, mode);
            const Context context{.stream = Stream::Create(devID), .mem = &pool};
            XTensor logits = MakeTensor({8, 1000}, X_FLOAT, devID, context);
            logits.SetDataRand();
            for (int i = 0; i < 10; ++i) step(logits, context);
            const XMemStats warm = pool.GetStats();
            for (int i = 10; i < 400; ++i) step(logits, context);
            EXPECT_GT(pool.GetStats().allocations, warm.allocations);
            EXPECT_EQ(pool.GetStats().reservedBytes, warm.reservedBytes) << "mode " << mode;
            context.Synchronize();
        }
    }
};
KBEST_TEST_ON_ALL_DEVICES(PoolGrowthTest);

TEST_P(PoolGrowthTest, ResultsAreDropped) {
    ExpectFlat(
        [](const XTensor& logits, const Context& context) { TopK(logits, 1, 500, {.context = context}); });
}

TEST_P(PoolGrowthTest, EachResultReplacesTheOneBefore) {
    TopKResult best;
    ExpectFlat([&](const XTensor& logits, const Context& context) {
        best = TopK(Softmax(logits, 1, {.context = context}), 1, 500, {.context = context});
    });
}

TEST_P(PoolGrowthTest, TensorsAreCopiedAndInitialisedAgain) {
    ExpectFlat([](const XTensor& logits, const Context& context) {
        XTensor copy = logits;
        XTensor* const buffer = NewTensorBufV2(&logits, logits.devID, context.mem);
        InitTensor2D(&copy, 4, 3000);
        DelTensorBuf(buffer);
    });
}

TEST_P(PoolGrowthTest, SearchesComeAndGo) {
    ExpectFlat([](const XTensor& logits, const Context& context) {
        const BeamSearch search(8, 1000, logits.devID, {.context = context});
    });
}

TEST(HostPoolGrowthTest, ScratchOfNearSizesSharesABlock) {
    XMem pool;
    for (std::size_t bytes = 600000; bytes < 1000000; bytes += 50000)
        EXPECT_EQ(Scratch(pool, bytes).Size(), bytes);
    EXPECT_EQ(pool.GetStats().driverAllocations, 1U);
}

}  // namespace kbest::test::pool_growth_test
