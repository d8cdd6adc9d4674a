// A prepared call plans once and runs many times, and a TopK that repeats the last one is checked like any
// other.
#include "core/prepared_call.h"

#include <kbest/kbest.h>
#include <omp.h>

#include <thread>

#include "core/arguments.h"
#include "pointwise/gather/stage.h"
#include "support/bad_data.h"
#include "support/contexts.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/numbers.h"
#include "topk/stage.h"

namespace kbest::test::prepared_call_test {

using PreparedCallTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(PreparedCallTest);

// A step of several stages, as a decoder's is: it looks up two words' scores, and finds the best of each.
struct Step : core::Arguments {
    Step(const XTensor& myTable, const XTensor& myWords, XTensor& myBest, const Context& context)
        : Arguments("Step", {&myTable, "the table"}, context), table(myTable), words(myWords), best(myBest) {
        Read({&words, "the words"});
        Write({&best, "the best"});
    }

    void operator()(core::Stages& stages) const {
        stages.PlanOnce([&] { return ++plansMade; });
        const XTensor rows = stages.DenseCopy(ShapeOnly({2, 3}, X_FLOAT, DevID()), /*isRead=*/false);
        gather::TakeRows(stages, table, words, rows, {stages.Faults()});
        topk::Select(stages, {.input = core::TableOf(rows, 1), .values = core::TableOf(best, 1)});
    }

    const XTensor& table;
    const XTensor& words;
    XTensor& best;
    mutable int plansMade = 0;
};

TEST_P(PreparedCallTest, PlansOnceAndRunsManyTimes) {
    const XTensor table = TensorOf({3, 3}, {1, 2, 3, 6, 5, 4, 7, 9, 8}, devID);
    XTensor words = TensorOf({2}, {0, 1}, devID, X_INT);
    XTensor best = Marked({2, 1}, X_FLOAT, devID);
    const Context plain;
    Step step(table, words, best, plain);
    core::PreparedCall call(step, step);
    EXPECT_TRUE(IsAllMarked(best));
    call.Run();
    EXPECT_TRUE(Holds(best, {3, 6}));

    // Bad data belongs to the run that met it.
    Fill(words, {2, 3});
    EXPECT_EQ(FaultOf(devID, [&] { call.Run(); }), (Fault{"Gather", "index", kFaultIndex, 1}));
    Fill(words, {2, 0});
    EXPECT_EQ(FaultOf(devID, [&] { call.Run(); }), std::nullopt);
    EXPECT_TRUE(Holds(best, {9, 3}));

    const auto runIn = [&](const Context& context) {
        step.MoveTo(context);
        call.Run();
    };
    std::size_t bytes = 0;
    runIn({.dryRun = &bytes});
    Fill(words, {1, 2});
    RunInOwnContext(devID, bytes, runIn);
    EXPECT_TRUE(Holds(best, {6, 9}));
    EXPECT_EQ(step.plansMade, 1);
}

TEST(PreparedCallCpuTest, PlansAgainForAnotherNumberOfThreads) {
    const XTensor a = ShapeOnly({64, 100000});
    const int before = omp_get_max_threads();
    omp_set_num_threads(1);
    const std::size_t forOne = TopKScratchBytes(a, 1, 1000);
    omp_set_num_threads(4);
    EXPECT_GT(TopKScratchBytes(a, 1, 1000), forOne);
    omp_set_num_threads(1);
    EXPECT_EQ(TopKScratchBytes(a, 1, 1000), forOne);
    omp_set_num_threads(before);
}

TEST_P(PreparedCallTest, ARepeatedTopKUsesItsOwnTensors) {
    std::vector<TopKResult> results;
    std::vector<XTensor> statuses;
    for (const double length : {3, 1, 4}) {
        const XTensor a = TensorOf({1, 3}, {length, 7, 8}, devID);
        const XTensor lengths = TensorOf({1}, Numbers{length}, devID, X_INT);
        XTensor& status = statuses.emplace_back(Marked({1}, X_INT, devID));
        results.push_back(TopK(a, 1, 1, {.lengths = &lengths, .status = &status}));
    }
    for (int i = 0; i < 3; ++i) {
        EXPECT_TRUE(Holds(results[i].values, {i == 1 ? 1.0 : 8.0}));
        EXPECT_TRUE(Holds(results[i].index, {i == 1 ? 0.0 : 2.0}));
        EXPECT_EQ(statuses[i].GetInt(0), i == 2 ? kFaultRowLength : kFaultNone);
    }
}

TEST_P(PreparedCallTest, ARepeatedTopKOfACopiedViewReadsTheNewValues) {
    XTensor whole = MakeTensor({3, 3, 3, 4}, X_FLOAT, devID);
    const XTensor view = SliceView(SliceView(SliceView(whole, 0, 0, 2), 1, 0, 2), 2, 0, 2);
    ASSERT_GT(PlanTopK(view, 3, 1).copyBytes, 0U);
    for (const double value : {5, 6}) {
        whole.SetDataFixed(value);
        EXPECT_TRUE(Holds(TopK(view, 3, 1).values, Numbers(8, value)));
    }
}

TEST_P(PreparedCallTest, ATopKThatDiffersInOneThingIsAnotherCall) {
    const XTensor a = TensorOf({2, 2}, {1, 4, 3, 2}, devID);
    const XTensor lengths = TensorOf({2}, {1, 1}, devID, X_INT);
    const auto afterThePlainCall = [&](const XTensor& x, int dim, int k, const TopKOptions& options = {}) {
        EXPECT_TRUE(Holds(TopK(a, 1, 1).values, {4, 3}));
        return TopK(x, dim, k, options);
    };
    EXPECT_TRUE(Holds(afterThePlainCall(a, 0, 1).values, {3, 4}));
    EXPECT_TRUE(Holds(afterThePlainCall(a, 1, 2).values, {4, 1, 3, 2}));
    EXPECT_TRUE(Holds(afterThePlainCall(a, 1, 1, {.largest = false}).values, {1, 2}));
    EXPECT_TRUE(Holds(afterThePlainCall(a, 1, 1, {.lengths = &lengths}).values, {1, 3}));
    EXPECT_EQ(afterThePlainCall(a, 1, 1, {.indexType = X_INT64}).index.dataType, X_INT64);
    EXPECT_TRUE(Holds(afterThePlainCall(TransposeView(a, 0, 1), 1, 1).values, {3, 4}));
    EXPECT_TRUE(Holds(afterThePlainCall(SliceView(a, 0, 1, 2), 1, 1).values, {3}));
    EXPECT_TRUE(
        Holds(afterThePlainCall(TensorOf({2, 2}, {-1, -4, -3, -2}, devID, X_INT), 1, 1).values, {-1, -2}));
    EXPECT_TRUE(Holds(afterThePlainCall(TensorOf({2, 2}, {1, 4, 3, 2}, -1), 1, 1).values, {4, 3}));
}

TEST_P(PreparedCallTest, ARepeatedTopKStillChecksItsMemory) {
    XTensor a = TensorOf({4}, {1, 4, 3, 2}, devID);
    XTensor b = Marked({2}, X_FLOAT, devID);
    XTensor index = Marked({2}, X_INT, devID);
    const auto afterAGoodCall = [&](const XTensor* x, XTensor* values, const Context& context = {}) {
        TopK(a, b, index, 0, 2);
        EXPECT_TRUE(Holds(b, {4, 3}));
        _TopK(x, values, &index, 0, 2, {.context = context});
    };
    XTensor inside = SliceView(a, 0, 1, 3);
    XTensor readOnly = View(std::as_const(b));
    XTensor misaligned = View(b);
    misaligned.data = static_cast<char*>(b.data) + 1;
    const XTensor shape = ShapeOnly({4}, X_FLOAT, devID);
    EXPECT_REFUSED(afterAGoodCall(&a, &inside), "the values output overlaps the input");
    EXPECT_REFUSED(afterAGoodCall(&a, &readOnly), "the values output is a read-only view");
    EXPECT_REFUSED(afterAGoodCall(&a, &misaligned), "the values output starts 1 bytes past");
    EXPECT_REFUSED(afterAGoodCall(&shape, &b), "its data is null");
    EXPECT_REFUSED(afterAGoodCall(nullptr, &b), "the input is a null pointer");
    TopKIndices(a, index, 0, 2);
    EXPECT_REFUSED(_TopK(&a, nullptr, &index, 0, 2), "the values output is a null pointer");
    if (devID < 0) return;
    XMem onHost(-1);
    EXPECT_REFUSED(afterAGoodCall(&a, &b, {.mem = &onHost}), "the context's pool");
}

TEST_P(PreparedCallTest, TheLastTopKKeepsNoMemory) {
    XMem pool(devID, FREE_ON_THE_FLY);
    for (int call = 0; call < 2; ++call) {
        TopK(MakeTensor({7, 11}, X_INT8, devID, {.mem = &pool}), 1, 0, {.context = {.mem = &pool}});
        TopK(Marked({7, 11}, X_FLOAT, devID), 1, 3, {.context = {.mem = &pool}});
        EXPECT_EQ(pool.GetStats().usedBytes, 0U);
    }
}

TEST_P(PreparedCallTest, NewOutputsAreMadeOnceWhateverCameBefore) {
    const XTensor a = Marked({64, 8}, X_FLOAT, devID);
    XTensor b = Marked({64, 8}, X_FLOAT, devID);
    XTensor wide = Marked({64, 8}, X_INT64, devID);
    TopK(a, b, wide, 1, 8);
    XMem pool(devID, FREE_ON_THE_FLY);
    const XTensor scratch = MakeTensor({1 << 20}, X_INT8, devID);
    const auto result =
        TopK(a, 1, 8, {.context = {.mem = &pool, .scratch = scratch.data, .scratchBytes = 1 << 20}});
    EXPECT_EQ(result.index.dataType, X_INT);
    EXPECT_EQ(pool.GetStats().reservedBytes, pool.GetStats().usedBytes);
}

TEST(PreparedCallCpuTest, TopKWorksWhileAThreadEnds) {
    static int best = -1;
    struct AtExit {
        ~AtExit() { best = TopK(std::array{1.0F, 3.0F, 2.0F}, 1).index[0]; }
    };
    std::thread([] {
        // It is made before the thread's last call, and so is destroyed after that.
        thread_local const AtExit atExit;
        TopK(std::array{3.0F, 1.0F, 2.0F}, 1);
    }).join();
    EXPECT_EQ(best, 1);
}

}  // namespace kbest::test::prepared_call_test
