#include "command.h"

#include <gmock/gmock.h>
#include <kbest/device_label.h>
#include <kbest/kbest.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <limits>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "signals.h"
#include "support/devices.h"
#include "support/files.h"

namespace kbest::test {
namespace {

using command::kExitFailure;
using command::kExitUsage;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;
using Arguments = std::vector<std::string>;

struct Outcome {
    int status;
    std::string out;
    std::string err;
};

Outcome Kbest(const Arguments& arguments) {
    std::vector<const char*> argv = {"kbest"};
    for (const std::string& argument : arguments) argv.push_back(argument.c_str());
    std::istringstream in;
    std::ostringstream out;
    std::ostringstream err;
    const int status = command::Run(static_cast<int>(argv.size()), argv.data(), {in, out, err});
    return {status, out.str(), err.str()};
}

// What a run that must succeed prints.
std::string Output(const Arguments& arguments) {
    const Outcome outcome = Kbest(arguments);
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(outcome.err, "");
    return outcome.out;
}

void ExpectError(int status, const std::string& cause, const Arguments& arguments) {
    SCOPED_TRACE(testing::PrintToString(arguments));
    const Outcome outcome = Kbest(arguments);
    EXPECT_EQ(outcome.status, status);
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, StartsWith("kbest: "));
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_EQ(outcome.err.find('\n'), outcome.err.size() - 1) << outcome.err;
}

struct Inputs {
    template <class T>
    std::string Save(const std::string& name, const Shape& shape, const std::vector<T>& items) const {
        WriteNpy(folder.Path(name), WrapTensor(items.data(), shape));
        return folder.Path(name);
    }

    TempFolder folder;
    std::string scores = Save<float>("scores.npy", {2, 4}, {5, 7, 7, 1, 0.1F, -2, 9, 3});
};

class CommandTopK : public DeviceTest, public Inputs {
protected:
    std::string TopK(Arguments arguments) const {
        arguments.insert(arguments.begin(), {"topk", "--device", DeviceLabel(devID)});
        return Output(arguments);
    }
};
KBEST_TEST_ON_ALL_DEVICES(CommandTopK);

constexpr const char* kBestTwo =
    "row    rank  index  value\n"
    "[0,:]     1      1  7\n"
    "[0,:]     2      2  7\n"
    "[1,:]     1      2  9\n"
    "[1,:]     2      3  3\n";

TEST_P(CommandTopK, PrintsTheSameTableWithEveryAlgorithm) {
    EXPECT_EQ(TopK({scores, "-k", "2"}), kBestTwo);
    for (const char* algorithm : {"auto", "heap", "radix", "sort"}) {
        EXPECT_EQ(TopK({scores, "-k", "2", "--algorithm", algorithm}), kBestTwo) << algorithm;
    }
}

TEST_P(CommandTopK, KeepsTheSmallest) {
    EXPECT_EQ(TopK({scores, "-k", "1", "--smallest"}),
              "row    rank  index  value\n"
              "[0,:]     1      3  1\n"
              "[1,:]     1      1  -2\n");
}

TEST_P(CommandTopK, LabelsTheRowsOfAMiddleAxis) {
    const std::string cube = Save<int>("cube.npy", {2, 3, 2}, {1, 6, 2, 5, 3, 4, 9, 7, 8, 8, 7, 9});
    for (const char* dim : {"1", "-2"}) {
        EXPECT_EQ(TopK({cube, "-k", "2", "--dim", dim}),
                  "row      rank  index  value\n"
                  "[0,:,0]     1      2  3\n"
                  "[0,:,0]     2      1  2\n"
                  "[0,:,1]     1      0  6\n"
                  "[0,:,1]     2      1  5\n"
                  "[1,:,0]     1      0  9\n"
                  "[1,:,0]     2      1  8\n"
                  "[1,:,1]     1      2  9\n"
                  "[1,:,1]     2      1  8\n");
    }
}

TEST_P(CommandTopK, PrintsValuesWithoutLoss) {
    const std::string wide = Save<std::int64_t>("wide.npy", {2}, {1, 9007199254740993});
    EXPECT_THAT(TopK({wide, "-k", "1"}), EndsWith("[:]     1      1  9007199254740993\n"));
    const std::string odd = Save<float>("odd.npy", {2}, {0.1F, std::numeric_limits<float>::quiet_NaN()});
    EXPECT_THAT(TopK({odd, "-k", "2"}), EndsWith("1  nan\n[:]     2      0  0.1\n"));
}

TEST_P(CommandTopK, SaysWhenThereAreNoItems) {
    EXPECT_EQ(TopK({scores, "-k", "0"}), "(no items)\n");
    EXPECT_EQ(TopK({Save<float>("none.npy", {0, 5}, {}), "-k", "2"}), "(no items)\n");
}

TEST_P(CommandTopK, WritesFilesInsteadOfTheTable) {
    const std::string values = folder.Write("values.npy", "an older result");
    const std::string indices = folder.Path("indices.npy");
    EXPECT_EQ(TopK({scores, "-k", "2", "--values", values, "--indices", indices}), "");
    EXPECT_EQ(ReadNpy(values).ShapeString(), "[2, 2]");
    EXPECT_THAT(ReadNpy(values).ToVector<float>(), ElementsAre(7, 7, 9, 3));
    EXPECT_THAT(ReadNpy(indices).ToVector<int>(), ElementsAre(1, 2, 2, 3));

    EXPECT_EQ(TopK({scores, "-k", "1", "--dim", "0", "--indices", indices}), "");
    EXPECT_EQ(ReadNpy(indices).ShapeString(), "[1, 4]");
    EXPECT_THAT(ReadNpy(indices).ToVector<int>(), ElementsAre(0, 0, 1, 1));
}

TEST_P(CommandTopK, ExplainsThePlanAboveTheTable) {
    for (const char* algorithm : {"heap", "radix", "sort"}) {
        const std::string out = TopK({scores, "-k", "2", "--algorithm", algorithm, "--explain"});
        EXPECT_THAT(out, StartsWith("float32 [2, 4] on " + DeviceLabel(devID)));
        EXPECT_THAT(out, HasSubstr(algorithm));
        EXPECT_THAT(out, EndsWith(kBestTwo));
    }
}

class Command : public testing::Test, public Inputs {};

TEST_F(Command, UsesAGpuWhenThereIsOne) {
    EXPECT_THAT(Output({"topk", scores, "-k", "2", "--explain"}),
                HasSubstr(HasGpu() ? "on cuda:0" : "on cpu"));
}

TEST_F(Command, ListsTheDevices) {
    const std::string out = Output({"devices"});
    EXPECT_THAT(out, StartsWith("cpu "));
    EXPECT_THAT(out, HasSubstr(HasGpu() ? "cuda:0  " + GDevs.GetGPU(0).name : "No GPU: " + GDevs.WhyNoGPU()));
}

TEST_F(Command, HasHelpAndAVersion) {
    EXPECT_THAT(Output({"--help"}), HasSubstr("devices"));
    EXPECT_THAT(Output({"topk", "--help"}), HasSubstr("--smallest"));
    EXPECT_THAT(Output({"--version"}), testing::MatchesRegex("kbest [0-9.]+\n"));
}

TEST_F(Command, ReadsNumbersAsDecimal) {
    const std::string out = Output({"topk", Save("row.npy", {12}, std::vector<int>(12)), "-k", "010"});
    EXPECT_EQ(std::count(out.begin(), out.end(), '\n'), 1 + 10);
}

TEST_F(Command, RejectsAWrongCommandLine) {
    ExpectError(kExitUsage, "topk, translate or devices", {});
    ExpectError(kExitUsage, "bottomk", {"bottomk"});
    ExpectError(kExitUsage, "extra", {"devices", "extra"});
    ExpectError(kExitUsage, "FILE is required", {"topk", "-k", "2"});
    ExpectError(kExitUsage, "-k is required", {"topk", scores});
    ExpectError(kExitUsage, "-k", {"topk", scores, "-k"});
    ExpectError(kExitUsage, "-k", {"topk", scores, "-k", "1", "-k", "2"});
    ExpectError(kExitUsage, "--largest", {"topk", scores, "-k", "2", "--largest"});
    ExpectError(kExitUsage, "second.npy", {"topk", scores, "second.npy", "-k", "2"});
    for (const std::string k : {"two", "2.5", "0x2", "99999999999999999999"}) {
        ExpectError(kExitUsage, k, {"topk", scores, "-k", k});
    }
    ExpectError(kExitUsage, "--dim", {"topk", scores, "-k", "2", "--dim", "4294967296"});
    ExpectError(kExitUsage, "radix or sort", {"topk", scores, "-k", "2", "--algorithm", "quick"});
    for (const char* device : {"gpu", "cuda:", "cuda:-1", "cuda:0x", "cpu:0"}) {
        ExpectError(kExitUsage, "is not cpu, cuda or cuda:N",
                    {"topk", scores, "-k", "2", "--device", device});
    }
}

TEST_F(Command, RejectsWhatTheArrayOrTheMachineLacks) {
    ExpectError(kExitFailure, "k is 5", {"topk", scores, "-k", "5", "--explain"});
    ExpectError(kExitFailure, "k is -1", {"topk", scores, "-k", "-1"});
    ExpectError(kExitFailure, "[2, 4]", {"topk", scores, "-k", "1", "--dim", "2"});
    ExpectError(kExitFailure, "-3", {"topk", scores, "-k", "1", "--dim", "-3"});
    ExpectError(kExitFailure, "dim", {"topk", Save<float>("scalar.npy", {}, {1}), "-k", "1"});
    ExpectError(kExitFailure, "GPU", {"topk", scores, "-k", "1", "--device", "cuda:999"});
}

TEST_F(Command, NamesAFileThatItCannotRead) {
    const std::string whole = ReadFile(scores);
    std::string complex = whole;
    complex.replace(complex.find("<f4"), 3, "<c8");
    const auto expectCause = [](const std::string& file, const char* cause) {
        ExpectError(kExitFailure, file, {"topk", file, "-k", "1"});
        ExpectError(kExitFailure, cause, {"topk", file, "-k", "1"});
    };
    expectCause(folder.Path("absent"), "No such file");
    expectCause(folder.Path(), "directory");
    expectCause(folder.Write("a", ""), "empty");
    expectCause(folder.Write("b", "5,7,7,1\n0.1,-2,9,3\n"), "text");
    expectCause(folder.Write("c", "PK\x03\x04 and the rest of an archive"), ".npz");
    expectCause(folder.Write("d", whole.substr(0, whole.size() - 1)), "truncated");
    expectCause(folder.Write("e", complex), "<c8");
    ExpectError(kExitFailure, "two lines", {"topk", folder.Path("two\nlines"), "-k", "1"});
}

TEST_F(Command, WritesNothingWhenAnOutputIsWrong) {
    const std::string input = ReadFile(scores);
    const std::string old = folder.Write("old.npy", "an older result");
    const auto expectRefusal = [&](const char* cause, const std::string& indices) {
        ExpectError(kExitFailure, cause, {"topk", scores, "-k", "1", "--values", old, "--indices", indices});
    };
    expectRefusal("no folder", folder.Path("absent/indices.npy"));
    expectRefusal("is a folder", folder.Path());
    expectRefusal("same file", folder.Path("./old.npy"));
    expectRefusal("No space left", "/dev/full");
    expectRefusal("is the input", folder.Path("./scores.npy"));
    ExpectError(kExitFailure, "k is 5", {"topk", scores, "-k", "5", "--values", old});
    EXPECT_EQ(ReadFile(old), "an older result");
    EXPECT_EQ(ReadFile(scores), input);
}

TEST_F(Command, RefusesADanglingLinkToTheOtherOutput) {
    const std::string link = folder.Path("link.npy");
    const std::string indices = folder.Path("indices.npy");
    std::filesystem::create_symlink(indices, link);
    ExpectError(kExitFailure, "same file",
                {"topk", scores, "-k", "1", "--values", link, "--indices", indices});
    EXPECT_FALSE(std::filesystem::exists(indices));
}

void TerminateAnotherThreadWhileThisOneHoldsSignals() {
    command::TakeSignalsOnThisThread();
    sigset_t held;
    sigemptyset(&held);
    sigaddset(&held, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &held, nullptr);
    std::thread([&] {
        pthread_sigmask(SIG_UNBLOCK, &held, nullptr);
        std::raise(SIGTERM);
    }).join();
    std::fputs("finished the step", stderr);
    pthread_sigmask(SIG_UNBLOCK, &held, nullptr);
}

TEST(CommandSignals, WaitWhileTheMainThreadHoldsThem) {
    EXPECT_EXIT(TerminateAnotherThreadWhileThisOneHoldsSignals(), testing::KilledBySignal(SIGTERM),
                "finished the step");
}

TEST_F(Command, FailsWhenItsOutputIsLost) {
    const char* argv[] = {"kbest", "topk", scores.c_str(), "-k", "2"};
    std::ostream closed(nullptr);
    std::ostringstream err;
    std::istringstream in;
    EXPECT_EQ(command::Run(5, argv, {in, closed, err}), kExitFailure);
    EXPECT_EQ(err.str(), "kbest: cannot write to standard output\n");
}

}  // namespace
}  // namespace kbest::test
