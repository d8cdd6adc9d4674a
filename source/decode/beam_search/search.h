// A search behind its public class: its memory, and the order of its calls across streams.
#pragma once

#include <kbest/devices.h>
#include <kbest/event.h>

#include <memory>
#include <optional>
#include <vector>

#include "core/arguments.h"
#include "core/stages.h"
#include "decode/beam_search/setup.h"
#include "decode/beam_search/storage.h"

namespace kbest::search {

class Search {
public:
    explicit Search(Setup checked);
    Search(const Search&) = delete;
    Search& operator=(const Search&) = delete;
    // The memory returns to the pool of the first stream, which knows nothing of the others.
    ~Search() { lastWork_.Wait(); }

    // While it lasts, the stream's work comes after the search's earlier work, and before its later work. A
    // graph's launches are for the caller to order, but the graph keeps the memory alive.
    class Turn {
    public:
        explicit Turn(Search& search);
        Turn(const Turn&) = delete;
        Turn& operator=(const Turn&) = delete;
        ~Turn();

        [[nodiscard]] bool IsCaptured() const { return search_.setup.devID >= 0 && !isLive_; }

    private:
        Search& search_;
        DeviceGuard guard_;
        bool isLive_;
    };

    // The start of the arguments of a call that has no input to lead them.
    [[nodiscard]] core::Arguments NewArguments() const {
        return {kOperator, {&storage->scores, "the search"}, setup.options.context};
    }

    // Runs operation(stages), the second time in a Turn. Returns whether a graph captured it.
    template <class Operation>
    bool Run(const core::Arguments& arguments, const Operation& operation) {
        bool isCaptured = false;
        core::Stages::Run(arguments, [&](core::Stages& stages) {
            std::optional<Turn> turn;
            if (stages.IsRunning()) isCaptured = turn.emplace(*this).IsCaptured();
            operation(stages);
        });
        return isCaptured;
    }

    Setup setup;
    std::shared_ptr<Storage> storage;

    OwnRules rules;                // those that steps apply
    bool hasCapturedStep = false;  // after which they cannot change
    std::vector<bool> hasOwnBias;  // for each sentence, with rules.bias
    std::int64_t ruleWork = 0;     // the most threads that one sentence's rules have had work for

private:
    detail::Event lastWork_;
};

// BeamSearch's larger members.
void Reset(Search& search, const BeamSearchBatch& batch);
void Admit(Search& search, std::int64_t slot, const BeamSearchSentence& sentence);
void Step(Search& search, const XTensor& logits, const BeamSearchStep& step, const Context& context);
void ReorderCaches(Search& search, std::span<XTensor* const> tensors, int positionDim,
                   const ReorderOptions& options);

// Checks a list of slots, and returns its length. With null, that is the number of sentences.
std::int64_t ReadSlots(core::Arguments& arguments, const Setup& setup, const XTensor* slots);

}  // namespace kbest::search
