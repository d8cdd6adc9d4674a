#include <kbest/fork.h>
#include <kbest/log.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <cstdlib>
#include <mutex>

namespace kbest {
namespace {

// The two enumerations agree up to Error.
static_assert(static_cast<int>(LogLevel::Trace) == spdlog::level::trace &&
              static_cast<int>(LogLevel::Error) == spdlog::level::err);

LogLevel LevelFromEnvironment() {
    const char* const setting = std::getenv("KBEST_LOG");
    std::string name = setting == nullptr ? "" : setting;
    for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    return std::min(static_cast<LogLevel>(spdlog::level::from_str(name)), LogLevel::Off);
}

std::atomic<LogLevel>& Level() {
    static std::atomic<LogLevel> level{LevelFromEnvironment()};
    return level;
}

// It uses no logger of spdlog's, so that kbest and a host that uses spdlog leave each other's settings alone.
struct Logger {
    detail::ForkSafeMutex mutex;
    LogSink host;
    spdlog::sinks::stderr_sink_st toStderr;  // while the host has given no sink
};

// Never destroyed: a global's destructor may log.
Logger& TheLogger() {
    static auto* const logger = new Logger;
    return *logger;
}

}  // namespace

LogLevel GetLogLevel() noexcept { return Level().load(std::memory_order_relaxed); }

void SetLogLevel(LogLevel level) noexcept { Level().store(level, std::memory_order_relaxed); }

void SetLogSink(LogSink sink) {
    const std::lock_guard lock(TheLogger().mutex);
    TheLogger().host.swap(sink);
}

void detail::StartLog() {
    if (GetLogLevel() != LogLevel::Off) TheLogger();
}

void detail::WriteLog(LogLevel level, std::string_view message) {
    Logger& logger = TheLogger();
    const std::lock_guard lock(logger.mutex);
    try {
        if (logger.host) return logger.host(level, message);
        logger.toStderr.log(
            {"kbest", static_cast<spdlog::level::level_enum>(level), {message.data(), message.size()}});
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
        // A sink that throws loses only its message.
    }
}

}  // namespace kbest
