#include "document/mailbox.h"

#include <utility>

namespace kbest::translate {

void Mailbox::Reserve(std::size_t numbers) {
    const std::lock_guard lock(mutex_);
    if (numbers <= isThere_.size()) return;
    numbers_.reserve(2 * numbers);
    isThere_.resize(2 * numbers);
}

void Mailbox::Post(std::size_t number) noexcept {
    const std::lock_guard lock(mutex_);
    ++posts_;
    if (!isThere_[number]) numbers_.push_back(number);
    isThere_[number] = true;
    posted_.notify_all();
    if (other_) other_->Post(numberInOther_);
}

void Mailbox::Forward(std::shared_ptr<Mailbox> other, std::size_t number) {
    const std::lock_guard lock(mutex_);
    other_ = std::move(other);
    numberInOther_ = number;
    other_->Post(number);
}

std::vector<std::size_t> Mailbox::Take() {
    const std::lock_guard lock(mutex_);
    std::vector<std::size_t> taken = numbers_;
    for (const std::size_t number : taken) isThere_[number] = false;
    numbers_.clear();
    return taken;
}

std::uint64_t Mailbox::Posts() {
    const std::lock_guard lock(mutex_);
    return posts_;
}

void Mailbox::Await(std::uint64_t posts, std::chrono::nanoseconds patience) {
    std::unique_lock lock(mutex_);
    posted_.wait_for(lock, patience, [&] { return posts_ != posts; });
}

}  // namespace kbest::translate
