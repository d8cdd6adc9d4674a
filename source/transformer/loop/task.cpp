#include "transformer/loop/task.h"

#include <kbest/fork.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/check.h"

namespace kbest {
namespace transformer {
namespace {

Phrase WordsFrom(const Phrase& words, std::size_t first) {
    return {words.begin() + static_cast<std::ptrdiff_t>(std::min(first, words.size())), words.end()};
}

}  // namespace

Task::Task(Request checked, std::shared_ptr<const SearchSettings> mySettings, std::shared_ptr<void> lease)
    : request(std::move(checked)),
      settings(std::move(mySettings)),
      lease_(std::move(lease)),
      draws_(settings->sampling && !IsScored() ? static_cast<int>(settings->nBest) : 1),
      seed_(request.seed ? *request.seed : detail::FreshSeed()),
      forks_(detail::ForkCount()),
      drawn_(draws_) {}

// Callers number their seeds, so a request's draws must not take the seeds of the next requests.
std::uint64_t Task::SeedOf(int draw) const { return seed_ + draw * 0x9E3779B97F4A7C15; }

void Task::FinishDraw(int draw, std::vector<Hypothesis> hypotheses) {
    drawn_[draw] = std::move(hypotheses);
    if (++finishedDraws_ < draws_) return;
    Generated result;
    for (std::vector<Hypothesis>& some : drawn_)
        std::ranges::move(some, std::back_inserter(result.hypotheses));
    std::ranges::stable_sort(result.hypotheses, std::greater(), &Hypothesis::score);
    End(std::move(result));
}

void Task::End(Generated result) noexcept { Conclude(std::move(result), nullptr); }
void Task::Fail(std::exception_ptr failure) noexcept { Conclude({}, std::move(failure)); }

void Task::Conclude(Generated result, std::exception_ptr failure) noexcept {
    {
        const std::lock_guard lock(mutex_);
        if (hasEnded_) return;
        result_ = std::move(result);
        failure_ = std::move(failure);
        hasEnded_ = true;
    }
    Announce();
}

void Task::AddSettled(const Phrase& words) {
    if (words.empty()) return;
    {
        const std::lock_guard lock(mutex_);
        settled_.insert(settled_.end(), words.begin(), words.end());
    }
    Announce();
}

void Task::Announce() noexcept {
    changed_.notify_all();
    if (request.notify) request.notify();
}

void Task::CheckIsOwnProcess() const {
    if (forks_ != detail::ForkCount())
        core::Fail("Job", "it had not ended when this process was forked, and goes on only in the parent");
}

template <class Condition>
void Task::Await(std::unique_lock<std::mutex>& lock, std::optional<std::chrono::nanoseconds> patience,
                 const Condition& condition) {
    // A longer wait would overflow the clock.
    constexpr std::chrono::years kForEver(100);
    if (!patience || *patience > kForEver) return changed_.wait(lock, condition);
    changed_.wait_for(lock, *patience, condition);
}

bool Task::Wait(std::optional<std::chrono::nanoseconds> patience) {
    if (hasEnded_) return true;
    CheckIsOwnProcess();
    std::unique_lock lock(mutex_);
    Await(lock, patience, [&] { return hasEnded_.load(); });
    return hasEnded_;
}

const Generated& Task::Result() const {
    if (failure_) std::rethrow_exception(failure_);
    return result_;
}

Generated Task::TakeResult() {
    if (failure_) std::rethrow_exception(failure_);
    return std::move(result_);
}

Phrase Task::Settled(std::size_t known, std::optional<std::chrono::nanoseconds> patience) {
    if (!hasEnded_) {
        CheckIsOwnProcess();
        isStreamed_ = true;
        std::unique_lock lock(mutex_);
        Await(lock, patience, [&] { return hasEnded_ || settled_.size() > known; });
        if (!hasEnded_) return WordsFrom(settled_, known);
    }
    const std::vector<Hypothesis>& found = Result().hypotheses;
    return found.empty() ? Phrase() : WordsFrom(found.front().words, known);
}

void Task::Cancel() {
    if (!hasEnded_ && forks_ == detail::ForkCount()) End({.hypotheses = {}, .isCancelled = true});
}

}  // namespace transformer

// The Job's copies count their owners apart from the loop, so that the last of them can tell the task.
Job::Job(const std::shared_ptr<transformer::Task>& task)
    : task_(task.get(), [task](transformer::Task* /*same*/) { task->Abandon(); }) {}

const Generated& Job::Get() const {
    task_->Wait({});
    return task_->Result();
}

bool Job::WaitFor(std::chrono::nanoseconds patience) const { return task_->Wait(patience); }

Phrase Job::SettledWords(std::size_t known, std::optional<std::chrono::nanoseconds> patience) const {
    return task_->Settled(known, patience);
}

void Job::Cancel() const { task_->Cancel(); }

}  // namespace kbest
