// The kbest command.
#pragma once

#include <functional>
#include <iosfwd>
#include <string>

namespace kbest::command {

inline constexpr int kExitFailure = 1;  // the request was understood, but cannot be met, or only in part
inline constexpr int kExitUsage = 2;    // the command line is wrong

struct Console {
    std::istream& in;
    std::ostream& out;
    std::ostream& err;
    bool showsProgress = false;  // on `err`
};

// Returns the folder for what --model names. The Python package's takes a name on the hub too.
using FindModel = std::function<std::string(const std::string& model)>;

// Returns the exit status. A failure is one line on `console.err`.
int Run(int argc, const char* const* argv, const Console& console, const FindModel& findModel = {});

// Run as a whole process: with the standard streams, and with signals taken on this thread.
int Main(int argc, const char* const* argv, const FindModel& findModel = {});

// Writes the message as one line, after the command's name.
void Report(std::ostream& err, std::string message);

}  // namespace kbest::command
