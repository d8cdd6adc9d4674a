// Code in NiuTensor's manner, which names nothing of kbest's but the header.
#include <gmock/gmock.h>
#include <kbest/nts.h>

#include "support/devices.h"

namespace nts {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class NtsTest : public kbest::test::DeviceTest {};
KBEST_TEST_ON_ALL_DEVICES(NtsTest);

TEST_P(NtsTest, DecodesAWord) {
    DTYPE embeddings[3][2] = {{1, 0}, {0, 1}, {2, 2}};
    int dims[MAX_TENSOR_DIM_NUM] = {3, 2};
    XTensor* table = NewTensorV2(2, dims, DEFAULT_DTYPE, 1.0F, devID);
    table->SetData(embeddings, 6);
    XTensor word;
    InitTensor1D(&word, 1, X_INT, devID);
    word.SetDataFixed(2);

    XTensor logits;
    logits = MMul(Gather(*table, word), X_NOTRANS, *table, X_TRANS);
    XTensor logProbs = LogSoftmax(logits, 1);
    XTensor best;
    XTensor index;
    InitTensor2D(&best, 1, 2, X_FLOAT, devID);
    InitTensor2D(&index, 1, 2, X_INT, devID);
    TopK(logProbs, best, index, -1, 2, true);

    const DTYPE total = std::log(2 * std::exp(2.0F) + std::exp(8.0F));
    DTYPE wanted[] = {8 - total, 2 - total};
    int wantedIndex[] = {2, 0};
    EXPECT_TRUE(_CheckData(&best, wanted, 2, 1e-4F));
    EXPECT_TRUE(_CheckData(&index, wantedIndex, 2));
    EXPECT_NEAR(ReduceSum(Softmax(logits, 1), 1).Get1D(0), 1, 1e-6);
    DelTensor(table);
}

TEST_P(NtsTest, TakesThePointerForms) {
    DTYPE items[2][3] = {{1, 5, 3}, {4, 2, 6}};
    XTensor* a = NewTensor2DV2(2, 3, X_FLOAT, devID);
    XTensor* index = NewTensor2DV2(2, 3, X_INT, devID);
    XTensor* row = NewTensor1DV2(2, X_FLOAT, devID);
    a->SetData(items, 6);

    _ReduceSum(a, row, 1);
    EXPECT_EQ(row->Get1D(1), 12);
    _ReduceMax(a, row, 1);
    EXPECT_EQ(row->Get1D(0), 5);
    _ReduceMean(a, row, 1);
    EXPECT_FLOAT_EQ(row->Get1D(0), 3);
    _SortMe(a, index, 1);
    EXPECT_EQ(a->Get2D(1, 0), 6);
    EXPECT_EQ(index->Get2DInt(1, 0), 2);
    delete a;
    delete index;
    delete row;
}

TEST(NtsMacroTest, AFailedCheckThrowsWithItsPlace) {
    const auto check = [](int beams) { CheckNTErrors(beams > 0, "no beams") };
    EXPECT_NO_THROW(check(MAX(1, MIN(0, MAX_INT))));
    EXPECT_THAT([&] { check(0); },
                ThrowsMessage<Error>(testing::ContainsRegex("nts_test.cpp:[0-9]+: no beams")));
    EXPECT_THAT([] { ShowNTErrors("stop"); }, ThrowsMessage<Error>(HasSubstr("stop")));
}

TEST(NtsMacroTest, PrintsUpToTheVerboseLevel) {
    testing::internal::CaptureStderr();
    XPRINT(0, stderr, "a");
    XPRINT1(1, stderr, "%d", 1);
    verboseLevel = 1;
    XPRINT2(1, stderr, "%d%s", 2, "b");
    verboseLevel = 0;
    LOG("%d words", 3);
    EXPECT_EQ(testing::internal::GetCapturedStderr(), "a2b[INFO] 3 words\n");
}

TEST(NtsClockTest, CountsInSecondsAndMilliseconds) {
    const double before = GetClockSec();
    const double milliseconds = GetClock();
    EXPECT_LE(1000 * before, milliseconds);
    EXPECT_LE(milliseconds, 1000 * GetClockSec());
}

}  // namespace
}  // namespace nts
