// A search behind its public class: its memory, and the order of its calls across streams.
#pragma once

#include <kbest/devices.h>
#include <kbest/event.h>

#include <memory>
#include <optional>
#include <vector>

#include "core/arguments.h"
#include "core/stages.h"
#include "decode/beam_search/options/setup.h"
#include "decode/beam_search/state/storage.h"

namespace kbest::search {

class Search {
public:
    explicit Search(Setup checked);
    Search(const Search&) = delete;
    Search& operator=(const Search&) = delete;
    // The memory returns to the pool of the first stream, which knows nothing of the others.
    ~Search() { lastWork_.Wait(); }

    // Work that is enqueued during this object's life runs after the search's earlier work and before its
    // later work, whatever their streams. The caller orders a graph's launches, and the graph keeps the
    // memory alive.
    class StreamOrder {
    public:
        explicit StreamOrder(Search& search);
        StreamOrder(const StreamOrder&) = delete;
        StreamOrder& operator=(const StreamOrder&) = delete;
        ~StreamOrder();

        [[nodiscard]] bool IsCaptured() const { return isOrdered_ && !isEager_; }

    private:
        Search& search_;
        DeviceGuard guard_;
        bool isOrdered_;
        bool isEager_;
    };

    // The arguments of a call that has no input tensor to take the device from.
    [[nodiscard]] core::Arguments NewArguments() const {
        return {kOperator, {&storage->scores, "the search"}, setup.options.context};
    }

    // Runs operation(stages), in a StreamOrder unless it only measures. Returns whether a graph captured it.
    template <class Operation>
    bool Run(const core::Arguments& arguments, const Operation& operation) {
        bool isCaptured = false;
        core::Stages::Run(arguments, [&](core::Stages& stages) {
            std::optional<StreamOrder> order;
            if (stages.IsRunning()) isCaptured = order.emplace(*this).IsCaptured();
            operation(stages);
        });
        return isCaptured;
    }

    Setup setup;
    std::shared_ptr<Storage> storage;

    OwnRules rules;                // those that steps apply
    bool hasCapturedStep = false;  // after which `rules` cannot change
    bool hasReordered = false;     // on the CPU
    std::vector<bool> hasOwnBias;  // for each sentence, with rules.bias
    std::int64_t ruleWork = 0;     // the most threads that one sentence's rules have had work for

private:
    detail::Event lastWork_;
};

// The bodies of BeamSearch's members, in start/, step/, caches/ and results/.
void Reset(Search& search, const BeamSearchBatch& batch);
void Admit(Search& search, std::int64_t slot, const BeamSearchSentence& sentence);
// Admit in two parts, and with no checks. The first takes all memory, and the seed is for a search that
// samples. The second starts many sentences with one launch, and the device must be able to read their list.
struct SlotStart;
SlotStart PrepareStart(Search& search, std::int64_t slot, const BeamSearchSentence& sentence,
                       std::uint64_t seed);
void StartSentences(Search& search, std::span<const SlotStart> starts);
void Step(Search& search, const XTensor& logits, const BeamSearchStep& step, const Context& context);
void ReorderCaches(Search& search, std::span<XTensor* const> tensors, int positionDim,
                   const ReorderOptions& options);

// These two wait for the stream, and throw BadData, once, for bad data that has not been reported. With a
// slot they look at that sentence alone.
Flags ReadFlags(const Search& search, std::optional<std::int64_t> slot = {});
std::vector<std::vector<Hypothesis>> ReadResults(Search& search, const char* call,
                                                 std::optional<std::int64_t> slot = {});

// Checks a list of slots, and returns its length. With null, that is the number of sentences.
std::int64_t ReadSlots(core::Arguments& arguments, const Setup& setup, const XTensor* slots);

}  // namespace kbest::search
