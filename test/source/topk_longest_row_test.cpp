// The longest row that TopK takes, whose positions use all 31 bits.
#include <kbest/kbest.h>

#include <limits>
#include <numeric>
#include <vector>

#include "support/devices.h"
#include "support/topk_case.h"

namespace kbest::test {
namespace {

constexpr int kLongest = std::numeric_limits<int>::max();
constexpr int kTies = 20000;

using TopKLongestRowTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(TopKLongestRowTest);

// Zeros that end in kTies - 1 ones and a two. The row starts unaligned, so its vectors reach past 2^31.
TEST_P(TopKLongestRowTest, WinnersLieAtItsEnd) {
    XMem pool(devID, FREE_ON_THE_FLY);
    XTensor buffer = MakeTensor({std::int64_t{kLongest} + 15}, X_INT8, devID, {.mem = &pool});
    XTensor row = SliceView(buffer, 0, 15, buffer.unitNum);
    buffer.SetZeroAll();
    SliceView(row, 0, kLongest - kTies, kLongest).SetDataFixed(1);
    row.SetInt(2, kLongest - 1);

    for (const int k : {3, 300}) {
        std::vector<int> answer(k, kLongest - 1);
        std::iota(answer.begin() + 1, answer.end(), kLongest - kTies);
        for (const TopKAlgorithm family : FamiliesThatFit(devID, X_INT8, k)) {
            // The others would sort the whole row on the CPU, or leave it to one or two warps on a GPU.
            const bool isQuick =
                devID < 0 ? family == TopKAlgorithm::Auto : family != TopKAlgorithm::Heap || k == 3;
            if (!isQuick) continue;
            EXPECT_EQ(TopK(row, 0, k, {.algorithm = family}).index.ToVector<int>(), answer)
                << TopKAlgorithmName(family) << ", k = " << k;
        }
    }
}

}  // namespace
}  // namespace kbest::test
