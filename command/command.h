// The kbest command.
#pragma once

#include <iosfwd>

namespace kbest::command {

inline constexpr int kExitFailure = 1;  // the request was understood, but cannot be met
inline constexpr int kExitUsage = 2;    // the command line is wrong

// Returns the exit status. A failure is one line on `err`.
int Run(int argc, const char* const* argv, std::istream& in, std::ostream& out, std::ostream& err);

// Run as a whole process: with the standard streams, and with signals taken on this thread.
int Main(int argc, const char* const* argv);

}  // namespace kbest::command
