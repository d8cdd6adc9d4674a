// Generator: the decoding loop, on tokens.
//
//     Generator generator(model);
//     const auto results = generator.Generate(requests, {.beams = 4, .startWord = start, .endWords = {end}});
//     const auto& best = results[0].hypotheses[0].words;
//
// Any thread may submit a sentence at any time, and it joins the running batch at the next step. The loop
// runs on a thread and a stream of its own. It captures no stream, and never waits for the whole device. On
// the CPU, a sentence's result depends neither on its batch nor on the threads.
#pragma once

#include <kbest/error.h>
#include <kbest/export.h>
#include <kbest/model.h>
#include <kbest/search_settings.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

// Declared outside the exported namespace, so that a shared library hides its members.
namespace kbest::transformer {
class Task;
}

namespace KBEST_EXPORT kbest {

inline constexpr std::int64_t kMaxGeneratorBeams = 1024;

// One sentence. A member with no comment is as in BeamSearchSentence, and lengths are counted as there.
struct Request {
    Phrase source = {};  // empty only for a model with no encoder
    Phrase prompt = {};  // what the decoder reads first; empty for the settings' startWord
    Phrase prefix = {};
    std::int64_t maxLength = 256;  // at least 1. The decoder's last position ends a hypothesis too
    std::int64_t minLength = 0;
    std::vector<Term> requiredPhrases = {};
    std::vector<std::int64_t> bannedWords = {};
    std::vector<Phrase> bannedSequences = {};
    std::optional<std::uint64_t> seed = {};  // for sampling. Without one, every request draws anew

    // If it is not empty, nothing is searched. The one hypothesis is these words, with the model's own
    // log-probabilities and the settings' length penalty. Only the source and the prompt count besides.
    Phrase target = {};

    // In place of `source`, for a model that attends to one but has no encoder: the output of the caller's
    // encoder. It is [tokens, width], of any float type and strides, on the model's device, and whatever
    // writes it has ended.
    std::shared_ptr<const XTensor> encodedSource = {};
    // The decoder skips this many of the prompt's first words, but the rules on repeats and sequences see
    // them.
    std::int64_t promptPadding = 0;

    // Called when its Job has ended, and when a Job that is being streamed has more settled words, so that
    // one thread can wait for many. The loop's own thread may be the caller: this must only wake another
    // thread, and must not throw.
    std::function<void()> notify = {};
};

struct Generated {
    // Best first. There are none after a fault or a cancellation, or if none keeps every rule.
    std::vector<Hypothesis> hypotheses;
    FaultKind fault = kFaultNone;  // kFaultScore if the model gave this sentence a logit of NaN or +inf
    bool isCancelled = false;
};

// A submitted request. Copies name the same one, any thread may use them, and they may outlive the Generator.
// When the last copy goes, the request is cancelled.
class Job {
public:
    // Waits for the end. It throws what stopped the loop, such as OutOfMemory or DeviceFault.
    [[nodiscard]] const Generated& Get() const;
    // Returns whether it has ended.
    [[nodiscard]] bool WaitFor(std::chrono::nanoseconds patience) const;

    // Waits until more than `known` words are sure to begin the best hypothesis, and returns the new ones. It
    // returns none once the job has ended with no more, or when the patience runs out.
    [[nodiscard]] Phrase SettledWords(std::size_t known,
                                      std::optional<std::chrono::nanoseconds> patience = {}) const;

    // Ends it at once, unless it has ended. Its keys and values are freed after the next step.
    void Cancel() const;

private:
    friend class Generator;
    explicit Job(const std::shared_ptr<transformer::Task>& task);

    std::shared_ptr<transformer::Task> task_;
};

// The bounds on a Generator's queue and memory. With 0, each has the default for the model's device.
struct GeneratorOptions {
    // Sentences x beams in one step: 128 on the CPU and 1,024 on a GPU. One sentence may have more.
    std::int64_t maxBatchRows = 0;
    // The keys and values that the running sentences could come to need at their maximum lengths: 4 GiB on
    // the CPU, and a quarter of a GPU's memory. They take only what they reach. Other sentences wait, and one
    // that could need more by itself is refused.
    std::size_t maxCacheBytes = 0;
    std::int64_t maxQueuedRequests = 0;  // that have not started: 4,096
};

// All members may be called from many threads at once. After a fork, the child can go on using one that is on
// the CPU, but not the jobs that had not ended.
class Generator {
public:
    explicit Generator(const Model& model, const GeneratorOptions& options = {});
    ~Generator();  // cancels the jobs that have not ended
    // One that was moved from may only be assigned to or destroyed.
    Generator(Generator&& other) noexcept;
    Generator& operator=(Generator&& other) noexcept;

    // A thread that waits calls this about 20 times a second. What it throws cancels the call's requests, and
    // is passed on.
    using Interrupt = std::function<void()>;

    // Waits only while the queue is full. A wrong request throws InvalidArgument.
    [[nodiscard]] Job Submit(Request request, const SearchSettings& settings,
                             const Interrupt& interrupt = {}) const;

    // Any number of requests, from start to end. All are checked before any starts, and a message names the
    // sentence by its index. Those of like length run together, and the results are in the given order.
    // Once it has returned or thrown, nothing reads borrowed weights or encoded sources for these requests.
    [[nodiscard]] std::vector<Generated> Generate(std::vector<Request> requests,
                                                  const SearchSettings& settings,
                                                  const Interrupt& interrupt = {}) const;

    [[nodiscard]] const Model& GetModel() const;
    // With the defaults filled in.
    [[nodiscard]] const GeneratorOptions& Options() const;

private:
    struct Impl;
    std::shared_ptr<Impl> impl_;
};

}  // namespace kbest
