// One line on a terminal, which is written again as the work goes on.
#pragma once

#include <chrono>
#include <cstdint>
#include <iosfwd>
#include <optional>

namespace kbest::command {

class ProgressBar {
public:
    // With no terminal it writes nothing. With no total it shows only the count of lines.
    ProgressBar(std::ostream* terminal, std::optional<std::uint64_t> totalBytes)
        : terminal_(terminal), totalBytes_(totalBytes) {}

    // One more line is done.
    void Advance(std::uint64_t bytes);
    void Show();
    // Clears its line for other output, until the next Show.
    void Hide();

private:
    using Clock = std::chrono::steady_clock;

    std::ostream* terminal_;
    std::optional<std::uint64_t> totalBytes_;
    std::uint64_t bytes_ = 0;
    std::uint64_t lines_ = 0;
    Clock::time_point start_ = Clock::now();
    std::optional<Clock::time_point> shownAt_;
};

}  // namespace kbest::command
