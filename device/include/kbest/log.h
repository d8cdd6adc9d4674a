// Logging. It is off until KBEST_LOG (trace, debug, info, warn, error or off) or SetLogLevel turns it on.
#pragma once

#include <kbest/error.h>
#include <kbest/export.h>

#include <cstdint>
#include <functional>
#include <string_view>

namespace KBEST_EXPORT kbest {

enum class LogLevel : std::uint8_t { Trace, Debug, Info, Warn, Error, Off };

LogLevel GetLogLevel() noexcept;
void SetLogLevel(LogLevel level) noexcept;

// Receives each message that passes the level, one call at a time. It must not call kbest.
using LogSink = std::function<void(LogLevel level, std::string_view message)>;

// Replaces the sink. An empty one restores the default, which writes to stderr.
void SetLogSink(LogSink sink);

// Costs a call and a load, so it can guard a message on a hot path.
inline bool IsLogEnabled(LogLevel level) noexcept { return level != LogLevel::Off && level >= GetLogLevel(); }

namespace detail {
// Makes now what the first message would make.
void StartLog();
void WriteLog(LogLevel level, std::string_view message);
}  // namespace detail

// Logs the parts, joined as by MakeMessage. Nothing is joined when the level is off.
template <class... Parts>
void Log(LogLevel level, const Parts&... parts) {
    if (IsLogEnabled(level)) detail::WriteLog(level, MakeMessage(parts...));
}

}  // namespace kbest
