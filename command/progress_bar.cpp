#include "progress_bar.h"

#include <algorithm>
#include <cmath>
#include <ostream>
#include <string>

namespace kbest::command {
namespace {

constexpr const char* kClearLine = "\r\033[K";
constexpr int kWidth = 30;

}  // namespace

void ProgressBar::Advance(std::uint64_t bytes) {
    bytes_ += bytes;
    ++lines_;
}

void ProgressBar::Show() {
    const Clock::time_point now = Clock::now();
    if (terminal_ == nullptr || (shownAt_ && now - *shownAt_ < std::chrono::milliseconds(100))) return;
    shownAt_ = now;
    const double seconds = std::chrono::duration<double>(now - start_).count();
    *terminal_ << kClearLine;
    if (totalBytes_ && bytes_ > 0) {
        const double share = std::min(static_cast<double>(bytes_) / static_cast<double>(*totalBytes_), 1.0);
        const auto filled = static_cast<int>(share * kWidth);
        *terminal_ << '[' << std::string(filled, '#') << std::string(kWidth - filled, ' ') << "] "
                   << static_cast<int>(share * 100) << "%, " << std::lround(seconds / share - seconds)
                   << " s left, ";
    }
    *terminal_ << lines_ << " lines, " << std::lround(static_cast<double>(lines_) / seconds) << " a second"
               << std::flush;
}

void ProgressBar::Hide() {
    if (shownAt_) *terminal_ << kClearLine << std::flush;
    shownAt_.reset();
}

}  // namespace kbest::command
