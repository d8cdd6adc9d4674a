// Numbers that any thread may post, and that wake the threads which wait for them.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace kbest::translate {

class Mailbox {
public:
    // Makes room for so many numbers, from 0. After that, posting them allocates nothing and cannot fail, as
    // the Generator's thread needs.
    void Reserve(std::size_t numbers);
    // A number that is already there is not added again.
    void Post(std::size_t number) noexcept;
    // From now on each post also posts `number` in the other box, as this call does.
    void Forward(std::shared_ptr<Mailbox> other, std::size_t number);

    std::vector<std::size_t> Take();

    // How many posts there have been. A thread reads this before it looks for work, and waits for it to
    // change.
    std::uint64_t Posts();
    void Await(std::uint64_t posts, std::chrono::nanoseconds patience);

private:
    std::mutex mutex_;
    std::condition_variable posted_;
    std::uint64_t posts_ = 0;
    std::vector<std::size_t> numbers_;
    std::vector<bool> isThere_;
    std::shared_ptr<Mailbox> other_;
    std::size_t numberInOther_ = 0;
};

}  // namespace kbest::translate
