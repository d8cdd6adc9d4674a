// A Generator in a process that forks, exits, or uses the GPU for other work.
#include <kbest/kbest.h>

#include <atomic>
#include <cstdlib>
#include <future>
#include <thread>

#include "safety/children.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/random_model.h"

#if KBEST_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

namespace kbest::test::safety::generator_test {

using namespace std::chrono_literals;

Phrase Translate(const Generator& generator, const Request& request, std::int64_t beams = 4) {
    return generator.Submit(request, {.beams = beams}).Get().hypotheses.at(0).words;
}

TEST(GeneratorForkTest, AChildGoesOnWhileItsParentTranslates) {
    const RandomModel model(ModelForms(true)[3]);
    const Request request = model.RequestOf(70, 1);
    std::optional<Generator> generator(std::in_place, model.Load({.threads = 2}));
    const Job ended = generator->Submit(request, {});
    const Phrase expected = ended.Get().hypotheses.at(0).words;
    const Job running = generator->Submit(model.RequestOf(3, 1, 60000), {});
    for (int i = 0; i < 10; ++i) {
        EXPECT_TRUE(HoldsInAChild([&] {
            const bool isRight =
                Translate(*generator, request) == expected && ended.Get().hypotheses[0].words == expected;
            generator.reset();
            return isRight && ErrorOf([&] { std::ignore = running.Get(); }).find("only in the parent") !=
                                  std::string::npos;
        }));
    }
    EXPECT_EQ(Translate(*generator, request), expected);
}

using GeneratorExitTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(GeneratorExitTest);

TEST_P(GeneratorExitTest, TheProcessEndsWhileAThreadTranslates) {
    ExpectChildSays("leaving", [&] {
        const RandomModel model(ModelForms(true)[3]);
        static const Generator global(model.Load({.devID = devID, .threads = 2}));
        static std::atomic<bool> hasStarted = false;
        std::thread([request = model.RequestOf(3, 1, 60000)] {
            std::ignore = global.Generate({request}, {}, [] { hasStarted = true; });
        }).detach();
        while (!hasStarted) std::this_thread::sleep_for(1ms);
        std::fputs("leaving", stderr);
    });
}

#if KBEST_WITH_CUDA
class GeneratorGpuTest : public testing::Test {
protected:
    void SetUp() override { KBEST_NEED_GPU(); }

    const RandomModel model{ModelForms(true)[0]};
    const Request request = model.RequestOf(9, 1, 40);
};

// While any stream is captured, this call of another thread's would fail.
TEST_F(GeneratorGpuTest, AnotherThreadCanSynchroniseTheDevice) {
    std::atomic<bool> isOver = false;
    auto failures = std::async(std::launch::async, [&] {
        int count = 0;
        while (!isOver) count += cudaDeviceSynchronize() != cudaSuccess ? 1 : 0;
        return count;
    });
    const Generator generator(model.Load({.devID = 0, .computeType = X_FLOAT16}));
    for (std::int64_t beams = 1; beams <= 12; ++beams)
        EXPECT_EQ(Translate(generator, request, beams).size(), 40U);
    isOver = true;
    EXPECT_EQ(failures.get(), 0);
}

TEST_F(GeneratorGpuTest, ItGoesOnWhileAnotherStreamIsBlocked) {
    const Model loaded = model.Load({.devID = 0, .computeType = X_FLOAT16});
    // CUDA itself may wait for the device when it loads a kernel for the first time.
    const Phrase expected = Translate(Generator(loaded), request);
    std::atomic<bool> isOver = false;
    const auto block = [](void* flag) { static_cast<std::atomic<bool>*>(flag)->wait(false); };
    ASSERT_EQ(cudaLaunchHostFunc(cudaStreamLegacy, block, &isOver), cudaSuccess);
    auto words = std::async(std::launch::async, [&] { return Translate(Generator(loaded), request); });
    EXPECT_EQ(words.wait_for(20s), std::future_status::ready);
    isOver = true;
    isOver.notify_all();
    EXPECT_EQ(words.get(), expected);
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
}
#endif

}  // namespace kbest::test::safety::generator_test
