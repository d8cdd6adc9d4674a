// A forked child can go on working on the CPU.
#include <kbest/c_api.h>
#include <kbest/kbest.h>
#include <omp.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <thread>

#include "safety/children.h"
#include "safety/operators.h"
#include "support/devices.h"

namespace kbest::test::safety::fork_test {

class ForkTest : public DeviceTest {
protected:
    ForkTest() { omp_set_num_threads(2); }
    ~ForkTest() override { omp_set_num_threads(threadsBefore_); }

private:
    int threadsBefore_ = omp_get_max_threads();
};
// The device is one that the parent has used.
KBEST_TEST_ON_ALL_DEVICES(ForkTest);

TEST_P(ForkTest, EveryOperatorWorksInBothProcesses) {
    const Inputs onDevice({}, devID);
    const Inputs inputs({.batch = 4, .n = 32000, .k = 8}, -1);
    for (const Operator& op : OperatorsFor(X_FLOAT)) {
        ResultOf(op, onDevice);
        const Contents expected = ResultOf(op, inputs);
        const auto isRight = [&] { return ResultOf(op, inputs) == expected; };
        EXPECT_TRUE(HoldsInAChild(isRight)) << op.name;
        EXPECT_TRUE(isRight()) << op.name;
    }
}

TEST_P(ForkTest, TheCInterfaceWorksInAChild) {
    XTensor a = MakeTensor({64, 32000});
    a.SetZeroAll();
    a.Set2D(7, 63, 31000);
    XTensor best = MakeTensor({64, 1});
    const kbest_tensor input = KBEST_TENSOR_INIT(a.data, KBEST_FLOAT32, KBEST_CPU, 2, a.dimSize);
    const kbest_tensor output = KBEST_TENSOR_INIT(best.data, KBEST_FLOAT32, KBEST_CPU, 2, best.dimSize);
    const auto isRight = [&] {
        best.SetZeroAll();
        return kbest_topk(&input, &output, nullptr, 1, 1, nullptr, nullptr) == KBEST_OK &&
               kbest_synchronize(KBEST_CPU, nullptr) == KBEST_OK && best.Get(63) == 7;
    };
    ASSERT_EQ(kbest_synchronize(devID, nullptr), KBEST_OK);
    ASSERT_TRUE(isRight());
    EXPECT_TRUE(HoldsInAChild(isRight));
}

TEST_P(ForkTest, AChildInheritsNoLockOfABusyThread) {
    const auto allocate = [](int where) { return MakeTensor({100}, X_FLOAT, where).unitNum == 100; };
    const std::jthread busy([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) allocate(-1), allocate(devID);
    });
    for (int i = 0; i < 50; ++i) ASSERT_TRUE(HoldsInAChild([&] { return allocate(-1); }));
}

TEST_P(ForkTest, AChildCanForkAgain) {
    const Inputs inputs({.batch = 4, .n = 32000, .k = 8}, -1);
    const auto best = [&] { return TopK(inputs.x, -1, 8).index.ToVector<int>(); };
    const std::vector<int> expected = best();
    const auto isRight = [&] { return best() == expected; };
    EXPECT_TRUE(HoldsInAChild([&] { return isRight() && HoldsInAChild(isRight) && isRight(); }));
}

TEST_P(ForkTest, TheParentsWorkersKeepWhatTheyHold) {
    thread_local int held = 0;
#pragma omp parallel
    held = 101;
    ASSERT_TRUE(HoldsInAChild([] { return true; }));
    int least = 101;
#pragma omp parallel reduction(min : least)
    least = held;
    EXPECT_EQ(least, 101);
}

TEST_P(ForkTest, ALogSinkMayFork) {
    int children = 0;
    const LogLevel level = GetLogLevel();
    SetLogSink([&](LogLevel, std::string_view) { children += HoldsInAChild([] { return true; }) ? 1 : 0; });
    SetLogLevel(LogLevel::Info);
    Log(LogLevel::Info, "a message");
    SetLogLevel(level);
    SetLogSink({});
    EXPECT_EQ(children, 1);
}

TEST_P(ForkTest, AChildDrawsOtherWordsThanItsParent) {
    XTensor logits = MakeTensor({8, 1000});
    logits.SetZeroAll();
    Sample(logits);
    int ends[2];
    ASSERT_EQ(pipe(ends), 0);
    std::vector<int> fromChild(8);
    constexpr ssize_t kBytes = 8 * sizeof(int);
    ASSERT_TRUE(HoldsInAChild([&] { return write(ends[1], Sample(logits).words.data, kBytes) == kBytes; }));
    EXPECT_EQ(read(ends[0], fromChild.data(), kBytes), kBytes);
    EXPECT_NE(Sample(logits).words.ToVector<int>(), fromChild);
    for (const int end : ends) close(end);
}

}  // namespace kbest::test::safety::fork_test
