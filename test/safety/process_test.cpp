// What only a whole process can show: a memory cap, the order of exit, and a machine that lacks something.
#include <kbest/kbest.h>
#include <sys/resource.h>

#include <cstdlib>
#include <functional>
#include <limits>
#include <optional>
#include <sstream>

#include "safety/children.h"
#include "safety/operators.h"
#include "support/devices.h"
#include "support/npy_bytes.h"

namespace kbest::test::safety::process_test {

using namespace std::string_literals;

// In a child: prints the message, and fails the process unless `call` throws an Exception.
template <class Exception>
void MustThrow(const std::function<void()>& call) {
    try {
        call();
    } catch (const Exception& error) {
        std::fprintf(stderr, "%s\n", error.what());
        return;
    }
    std::fputs("nothing was thrown\n", stderr);
    std::_Exit(1);
}

// 1 GiB of address space, and a second of processor time for all that follows.
void LimitThisProcess() {
    const rlimit second{.rlim_cur = 1, .rlim_max = 1};
    const rlimit gibibyte{.rlim_cur = rlim_t{1} << 30, .rlim_max = rlim_t{1} << 30};
    // A sanitizer's shadow memory alone is terabytes of addresses.
    if (setrlimit(RLIMIT_CPU, &second) != 0 || (!KBEST_IS_SANITIZED && setrlimit(RLIMIT_AS, &gibibyte) != 0))
        std::_Exit(1);
}

void RefuseHostileSizes() {
    constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
    constexpr std::int64_t k2To32 = std::int64_t{1} << 32;
    const std::vector<std::int64_t> refused[] = {
        {k2To32, k2To32}, {kMost}, {kMost, kMost, 0}, {-1, -1}, std::vector<std::int64_t>(9, 1)};
    for (const std::vector<std::int64_t>& sizes : refused)
        MustThrow<InvalidArgument>([&] { MakeTensor(sizes); });
    float item = 0;
    MustThrow<InvalidArgument>([&] { WrapStrided(&item, {3, 3}, {kMost, 1}, X_FLOAT); });
    MustThrow<InvalidArgument>([&] { TopK(WrapTensor(&item, {1}), 0, kMost); });
    MustThrow<InvalidArgument>([&] { TopK(WrapStrided(&item, {k2To32}, {0}, X_FLOAT), 0, 1); });
    MustThrow<OutOfMemory>([] { GMems.GetMem(-1)->Alloc(std::numeric_limits<MTYPE>::max()); });
    MustThrow<OutOfMemory>([] { MakeTensor({kMaxElements}, X_DOUBLE); });
}

// One batch entry, seen 2^48 times. No operator can have room for its outputs.
void RefuseHostileViews() {
    Inputs real({.batch = 1}, -1);
    Inputs inputs = real;
    inputs.shape.batch = std::int64_t{1} << 48;
    for (std::size_t i = 0; const XTensor* one : real.Batched()) {
        std::vector<std::int64_t> strides(one->strides, one->strides + one->order);
        strides[0] = 0;
        *inputs.Batched()[i++] =
            WrapStrided(one->data, one->GetShape().With(0, inputs.shape.batch), strides, one->dataType);
    }
    for (const Operator& op : OperatorsFor(X_FLOAT)) MustThrow<Error>([&] { op.run(inputs, {}); });
}

void RefuseHostileFiles() {
    for (std::string bytes :
         {"\x93NUMPY\2\0\xFF\xFF\xFF\xFF{"s, NpyBytes(NpyDict("<f4", "(1000000000,)"), "1234"),
          NpyBytes(NpyDict("<f8", "(1000000000, 1000000)", "True"), std::string(9 << 20, 'x')),
          NpyBytes(NpyDict("<f4", "(4294967296, 4294967296)"), ""),
          NpyBytes(NpyDict("<f4", "(1, 1, 1, 1, 1, 1, 1, 1, 1)"), "1234"),
          NpyBytes(NpyDict("<f4", std::string(60000, '(')), "")}) {
        std::istringstream file(bytes);
        Pipe pipe(bytes);
        std::istream piped(&pipe);
        MustThrow<IOError>([&] { ReadNpy(file); });
        MustThrow<IOError>([&] { ReadNpy(piped); });
    }
}

void RefuseHugeSearches() {
    const BeamSearchOptions huge[] = {{.maxLength = 1'000'000},
                                      {.maxLength = 1 << 24},
                                      {.beams = 60000, .maxLength = 1 << 24},
                                      {.nBest = 1 << 24},
                                      {.noRepeatNgramSize = 2, .maxPromptLength = 1 << 24}};
    for (const BeamSearchOptions& options : huge)
        MustThrow<InvalidArgument>([&] { BeamSearch(32, 32000, -1, options); });
    MustThrow<InvalidArgument>([] { BeamSearch(1 << 28, 32000, -1); });
}

// A step that read or wrote up to maxLength would make the system map those pages.
void StepASearchWithRoomForLongTexts() {
    const auto pagesTouchedWith = [](std::int64_t maxLength) {
        XTensor logits = MakeTensor({32, 100});
        logits.SetZeroAll();
        rusage before{};
        rusage after{};
        getrusage(RUSAGE_SELF, &before);
        BeamSearch search(8, 100, -1,
                          {.maxLength = maxLength,
                           .lengthPenalty = LengthPenalty::Power,
                           .repetitionPenalty = 1.2F,
                           .noRepeatNgramSize = 2});
        for (int step = 0; step < 8; ++step) search.Step(logits);
        std::ignore = search.Results();
        getrusage(RUSAGE_SELF, &after);
        return after.ru_minflt - before.ru_minflt;
    };
    pagesTouchedWith(256);
    // It reserves 150,000 pages.
    const long pages = pagesTouchedWith(800'000);
    std::fprintf(stderr, "%ld pages: %s\n", pages, pages < 1000 ? "few" : "many");
}

TEST(CappedDeathTest, ASearchAboveTheLimitIsRefused) {
    ExpectChildSays("the limit for a search is", [] { LimitThisProcess(), RefuseHugeSearches(); });
}

#if !KBEST_IS_SANITIZED  // which writes its own notes on every page that is reserved
TEST(CappedDeathTest, ASearchTouchesOnlyWhatItsWordsNeed) {
    ExpectChildSays("pages: few", StepASearchWithRoomForLongTexts);
}
#endif

TEST(CappedDeathTest, OverflowingSizesAndOrderNineAreRefused) {
    ExpectChildSays("the order is 9", [] { LimitThisProcess(), RefuseHostileSizes(); });
}

TEST(CappedDeathTest, EveryOperatorRefusesOutputsThatCannotExist) {
    ExpectChildSays("no room for", [] { LimitThisProcess(), RefuseHostileViews(); });
}

TEST(CappedDeathTest, HostileNpyHeadersAreRefused) {
    ExpectChildSays("needs 4000000000 bytes", [] { LimitThisProcess(), RefuseHostileFiles(); });
}

// Constructed before main, and so destroyed after CUDA's runtime and every function's statics.
std::optional<Inputs> globalInputs;
std::vector<Outputs> globalOutputs;
Context globalContext;

using ExitDeathTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(ExitDeathTest);

TEST_P(ExitDeathTest, GlobalTensorsOutliveTheirPoolAndMain) {
    ExpectChildSays("all alive", [&] {
        XMem pool(devID, FREE_ON_THE_FLY);
        globalContext.stream = Stream::Create(devID);
        globalInputs.emplace(InputShape{.n = 3000, .k = 1000}, devID);
        for (const Operator& op : OperatorsFor(X_FLOAT))
            globalOutputs.push_back(op.run(*globalInputs, {.stream = globalContext.stream, .mem = &pool}));
        std::fputs("all alive", stderr);  // and on a GPU, perhaps still being computed
    });
}

using LifetimeTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(LifetimeTest);

TEST_P(LifetimeTest, OutputsOutliveTheirPoolAndStreamObjects) {
    const Inputs inputs({.n = 3000, .k = 100}, devID);
    for (const Operator& op : OperatorsFor(X_FLOAT)) {
        const Outputs outputs = [&] {
            XMem pool(devID, FREE_ON_THE_FLY);
            return op.run(inputs, {.stream = Stream::Create(devID), .mem = &pool});
        }();
        const Contents expected = ResultOf(op, inputs);
        EXPECT_TRUE(ContentsOf(outputs) == expected) << op.name;
    }
}

// The message says why: no driver, no visible card, or a build without CUDA.
TEST(MachineDeathTest, WithNoGpuTheCpuStillWorks) {
    ExpectChildSays("devID is 0 but .*(no NVIDIA driver|no CUDA-capable device|without CUDA)", [] {
        setenv("CUDA_VISIBLE_DEVICES", "", 1);  // NOLINT(concurrency-mt-unsafe)
        MustThrow<InvalidArgument>([] { MakeTensor({1}, X_FLOAT, 0); });
        const Inputs inputs({}, -1);
        for (const Operator& op : OperatorsFor(X_FLOAT)) ResultOf(op, inputs);
    });
}

TEST(BlasDeathTest, WithNoLibraryOnlyProductsFail) {
    KBEST_NEED_GPU();
    ExpectChildSays("libabsent", [] {
        setenv("KBEST_CUBLAS", "libabsent.so", 1);  // NOLINT(concurrency-mt-unsafe)
        const Inputs inputs({}, 0);
        for (const Operator& op : OperatorsFor(X_FLOAT)) {
            if (op.Is(Operator::kCallsBlas)) {
                MustThrow<IOError>([&] { op.run(inputs, {}); });
            } else if (!op.Is(Operator::kMayCallBlas)) {
                ResultOf(op, inputs);
            }
        }
    });
}

TEST(MachineDeathTest, EveryOperatorRefusesADeviceOutOfRange) {
    ExpectChildSays("devID is 1000", [] {
        Inputs inputs({}, -1);
        inputs.bias.devID = inputs.picks.devID = 1000;
        for (XTensor* tensor : inputs.Batched()) tensor->devID = 1000;
        for (const Operator& op : OperatorsFor(X_FLOAT))
            MustThrow<InvalidArgument>([&] { op.run(inputs, {}); });
    });
}

}  // namespace kbest::test::safety::process_test
