#include <kbest/error.h>
#include <kbest/log.h>

#include <cstdlib>
#include <utility>

#include "helpers.h"

namespace kbest::test {
namespace {

TEST(ErrorTest, MessagesJoinTextAndNumbers) {
    EXPECT_EQ(MakeMessage("k is ", -9, ' ', std::string("of "), 1ULL << 40, std::string_view(" at "), 0.25),
              "k is -9 of 1099511627776 at 0.25");
    EXPECT_EQ(MakeMessage(FREE_ON_THE_FLY), "1");
}

TEST(ErrorTest, CudaStatusesGetTheirOwnTypes) {
    EXPECT_NO_THROW(CheckCuda(0, "launch"));
    ExpectError<OutOfMemory>("launch: ", [] { CheckCuda(2, "launch"); });
    for (const auto& [status, sticky] : {std::pair(1, false), {701, false}, {700, true}, {719, true}}) {
        try {
            CheckCuda(status, "launch");
            ADD_FAILURE() << status;
        } catch (const DeviceFault& fault) {
            EXPECT_EQ(fault.Status(), status);
            EXPECT_EQ(fault.IsSticky(), sticky) << status;
        }
    }
}

class LogTest : public ::testing::Test {
protected:
    void SetUp() override {
        SetLogSink([this](LogLevel level, std::string_view text) { lines.emplace_back(level, text); });
    }
    void TearDown() override {
        SetLogSink({});
        SetLogLevel(before);
    }

    const LogLevel before = GetLogLevel();
    std::vector<std::pair<LogLevel, std::string>> lines;
};

TEST_F(LogTest, TheSinkGetsWhatPassesTheLevel) {
    SetLogLevel(LogLevel::Info);
    Log(LogLevel::Debug, "hidden");
    Log(LogLevel::Info, "k = {}", 3);
    Log(LogLevel::Error, "bad");
    SetLogLevel(LogLevel::Off);
    Log(LogLevel::Error, "hidden");
    Log(LogLevel::Off, "hidden");
    EXPECT_EQ(lines, (decltype(lines){{LogLevel::Info, "k = {}3"}, {LogLevel::Error, "bad"}}));
}

TEST_F(LogTest, ASinkThatThrowsDoesNotFailTheCaller) {
    SetLogLevel(LogLevel::Info);
    SetLogSink([](LogLevel, std::string_view) { throw std::runtime_error("disk full"); });
    EXPECT_NO_THROW(Log(LogLevel::Info, "lost"));
}

[[noreturn]] void LogUnder(const char* setting) {
    if (setting == nullptr) {
        unsetenv("KBEST_LOG");
    } else {
        setenv("KBEST_LOG", setting, 1);
    }
    Log(LogLevel::Debug, "detail");
    Log(LogLevel::Error, "trouble");
    std::exit(0);
}

// Each runs in a fresh process, since the environment is read once.
TEST(LogSettingDeathTest, TheEnvironmentSetsTheLevel) {
    ::testing::GTEST_FLAG(death_test_style) = "threadsafe";
    const auto success = ::testing::ExitedWithCode(0);
    EXPECT_EXIT(LogUnder(nullptr), success, "^$");
    EXPECT_EXIT(LogUnder("nonsense"), success, "^$");
    EXPECT_EXIT(LogUnder("warn"), success, "^[^\n]*kbest[^\n]*trouble\n$");
    EXPECT_EXIT(LogUnder("DEBUG"), success, "detail\n.*trouble\n$");
}

}  // namespace
}  // namespace kbest::test
