// The ways to wait for a Document.
#include <kbest/interrupt_timer.h>
#include <kbest/text.h>

#include <algorithm>
#include <utility>

#include "document/document.h"

namespace kbest {
namespace {

using namespace translate;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::nanoseconds kForever = std::chrono::nanoseconds::max();

// Calls isDone() at first and after each post, until it holds or the patience runs out.
template <class Condition>
bool Await(Mailbox& mailbox, std::chrono::nanoseconds patience, const Generator::Interrupt& interrupt,
           const Condition& isDone) {
    const Clock::time_point start = Clock::now();
    for (detail::InterruptTimer timer(interrupt);;) {
        const std::uint64_t posts = mailbox.Posts();
        if (isDone()) return true;
        const auto waited = Clock::now() - start;
        if (waited >= patience) return false;
        mailbox.Await(posts, std::min(timer.Poll(), patience - waited));
    }
}

}  // namespace

TextJob::TextJob(std::shared_ptr<Document> document) : document_(std::move(document)) {}

// Each wait looks at the document before its mailbox, whose lock a forked child might never get.
const TextResult& TextJob::Get(const Generator::Interrupt& interrupt) const {
    if (!document_->Advance())
        Await(document_->GetMailbox(), kForever, interrupt, [&] { return document_->Advance(); });
    return document_->Result();
}

bool TextJob::WaitFor(std::chrono::nanoseconds patience) const {
    return document_->Advance() ||
           Await(document_->GetMailbox(), patience, {}, [&] { return document_->Advance(); });
}

std::string TextJob::SettledText(std::size_t known, const Generator::Interrupt& interrupt) const {
    std::string text;
    const auto hasNews = [&] {
        const bool hasEnded = document_->Advance();
        text = document_->SettledText(known);
        return hasEnded || !text.empty();
    };
    if (!hasNews()) Await(document_->GetMailbox(), kForever, interrupt, hasNews);
    return text;
}

void TextJob::Cancel() const { document_->Cancel(); }

// Each job has a slot, whose number its document posts. A slot is used again once its job has been taken.
struct TextJobSet::Impl {
    struct Slot {
        std::uint64_t key = 0;
        std::shared_ptr<Document> document;
    };

    const std::shared_ptr<Mailbox> mailbox = std::make_shared<Mailbox>();
    std::mutex mutex;
    std::vector<Slot> slots;
    std::vector<std::size_t> freeSlots;
};

TextJobSet::TextJobSet() : impl_(std::make_unique<Impl>()) {}
TextJobSet::~TextJobSet() = default;

void TextJobSet::Add(std::uint64_t key, const TextJob& job) {
    const std::lock_guard lock(impl_->mutex);
    if (impl_->freeSlots.empty()) {
        impl_->mailbox->Reserve(impl_->slots.size() + 1);
        impl_->slots.emplace_back();
        impl_->freeSlots.push_back(impl_->slots.size() - 1);
    }
    const std::size_t slot = impl_->freeSlots.back();
    impl_->freeSlots.pop_back();
    impl_->slots[slot] = {key, job.document_};
    job.document_->GetMailbox().Forward(impl_->mailbox, slot);
}

std::vector<std::uint64_t> TextJobSet::TakeEnded(const Generator::Interrupt& interrupt) {
    std::vector<std::uint64_t> keys;
    Await(*impl_->mailbox, kForever, interrupt, [&] {
        const std::vector<std::size_t> posted = impl_->mailbox->Take();
        std::unique_lock lock(impl_->mutex);
        for (const std::size_t slot : posted) {
            const std::shared_ptr<Document> document = impl_->slots[slot].document;
            lock.unlock();  // so that Add never waits for this work
            const bool hasEnded = document != nullptr && document->Advance();
            lock.lock();
            if (!hasEnded || impl_->slots[slot].document != document) continue;
            keys.push_back(std::exchange(impl_->slots[slot], {}).key);
            impl_->freeSlots.push_back(slot);
        }
        return !keys.empty() || impl_->freeSlots.size() == impl_->slots.size();
    });
    return keys;
}

}  // namespace kbest
