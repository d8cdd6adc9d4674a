// A text, taken apart into sentences and put together again. It is what a TextJob names.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <string>

#include "document/mailbox.h"
#include "document/sentence.h"

namespace kbest::translate {

// All members may be called from many threads at once.
class Document {
public:
    // Each sentence is submitted as soon as it is ready, so that the model works while the next ones are
    // taken apart. `number` tells the text from its call's others, for its seeds.
    Document(std::shared_ptr<const Plan> plan, std::string_view text, std::string_view prefix,
             std::uint64_t number, const Generator::Interrupt& interrupt);

    // Goes on with the sentences whose searches have ended. Returns whether all is done.
    bool Advance();
    // It has a post whenever Advance or SettledText could give something new.
    Mailbox& GetMailbox() const { return *mailbox_; }

    // What follows the `known` bytes, as far as it is sure.
    std::string SettledText(std::size_t known);
    // After the end. It throws what stopped the work.
    const TextResult& Result() const;
    void Cancel();

private:
    // A sentence, and the text between it and the one before.
    struct Part {
        std::string gap;
        std::int64_t line;
        Sentence sentence;
    };

    // The prefix's sentence n begins the translation of the line's sentence n.
    void AddLine(std::string_view given, std::int64_t lineNumber, std::uint64_t number,
                 std::string_view linePrefix, const Generator::Interrupt& interrupt);
    std::string_view GapBefore(std::size_t part, std::string_view textSoFar) const;
    TextHypothesis Join(std::size_t rank) const;
    void End();
    void CheckIsOwnProcess() const;

    const std::shared_ptr<const Plan> plan_;
    const std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
    const pid_t process_;  // in a forked child, the threads that would end it are gone

    std::mutex mutex_;
    std::deque<Part> parts_;
    std::string tail_;  // after the last sentence
    std::size_t running_ = 0;
    std::string settled_;  // of the first `settledParts_` parts
    std::size_t settledParts_ = 0;

    // Once this is set nothing below changes, so it can be read with no lock.
    std::atomic<bool> hasEnded_ = false;
    TextResult result_;
    std::exception_ptr failure_;
};

}  // namespace kbest::translate
