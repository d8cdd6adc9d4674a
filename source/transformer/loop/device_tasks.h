// What the loop runs on the model's device besides the layers and the search.
#pragma once

#include "core/numbers.h"
#include "decode/beam_search/stepper/stepper.h"
#include "embed/stage.h"
#include "layers/attention/stage.h"

namespace kbest::transformer {

// A sentence in a step, as the host knows it. How far it has come, only the search knows.
struct StepEntry {
    attention::Span cache = {};  // its BeamCache's first beam
    attention::Span source = {};
    int slot = -1;  // -1 pads the step to a size that has been recorded
    int cachePositions = 0;
    int firstPosition = 0;  // that of the first step
    // The unplaced tokens before it. Transformers leaves them out when it numbers a prompt's words, but
    // counts them for each word after the prompt.
    int unplacedInPrompt = 0;

    bool operator==(const StepEntry&) const = default;
};

// A task for each entry, by core::ForEachTeam. It turns the search's beams into the rows of a pass. Rows that
// pad the step attend to nothing. A sentence that ended while the host was not looking takes one more step,
// on dead beams, so that every position which the host counts has been written.
struct BeginStep {
    const StepEntry* entries;
    search::Beams search;
    int beams;
    int unplacedToken;

    int* slots;  // for each entry; the others are for each row
    int* tokens;
    int* positions;
    attention::Span* cacheSpans;
    attention::Span* sourceSpans;

    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t number) const {
        const StepEntry entry = entries[number];
        const std::int64_t slot = entry.slot < 0 ? 0 : entry.slot;
        const int steps = search.steps[slot];
        const bool isSentence = entry.slot >= 0;
        const int position = isSentence ? entry.firstPosition + steps : 0;
        if (Team::IsLeader()) slots[number] = entry.slot;

        Team::ForEach(beams, [&](int beam) {
            const std::int64_t row = number * beams + beam;
            const int word = search.words[slot * beams + beam];
            tokens[row] = isSentence ? word : 0;
            positions[row] = word == unplacedToken ? embed::kNoPosition
                                                   : position - (steps == 0 ? entry.unplacedInPrompt : 0);
            attention::Span span = entry.cache;
            span.ancestry = beams > 1 && isSentence ? Ancestry(entry, position, beam) : nullptr;
            span.count = isSentence ? position + 1 : 0;
            span.position = position;
            span.beam = beam;
            cacheSpans[row] = span;
            sourceSpans[row] = isSentence ? entry.source : attention::Span{};
        });

        if (beams == 1 || !isSentence) return;
        Team::ForEach(beams, position + 1, [&](int beam, int earlier) {
            // All beams hold the prompt, but reading one copy spares the cache.
            const bool isInherited = earlier < position && steps > 0;
            const int parent = search.parents[slot * beams + beam];
            Ancestry(entry, position, beam)[earlier] = isInherited
                                                           ? Ancestry(entry, position - 1, parent)[earlier]
                                                       : earlier == position ? beam
                                                                             : 0;
        });
    }

private:
    [[nodiscard]] KBEST_HOST_DEVICE int* Ancestry(const StepEntry& entry, int position, int beam) const {
        return const_cast<int*>(entry.cache.ancestry) +
               std::int64_t{position % 2 * beams + beam} * entry.cachePositions;
    }
};

// For each beam of a Decoder, by core::ForEach. It keeps the caller's choices in the form that a search has.
struct TakeChoices {
    core::Row chosenWords;
    core::Row parentRows;  // its data is null if each beam continues itself
    int beams;
    int stepCount;

    int* words;  // these three are a search::Beams
    int* parents;
    int* steps;

    KBEST_HOST_DEVICE void operator()(std::int64_t row, std::int64_t /*item*/) const {
        const std::int64_t beam = row % beams;
        const std::int64_t parentRow = parentRows.data != nullptr ? parentRows.Index(row) : row;
        const std::int64_t word = chosenWords.Index(row);
        const std::int64_t firstRow = row - beam;
        const bool isValid =
            parentRow >= firstRow && parentRow < firstRow + beams && word == static_cast<int>(word);
        words[row] = isValid ? static_cast<int>(word) : -1;  // whose embedding is NaN
        parents[row] = static_cast<int>(isValid ? parentRow - firstRow : beam);
        if (beam == 0) steps[row / beams] = stepCount;
    }
};

// For each item of `packed`, by core::ForEach. The rows lie anywhere, and are of any float type.
struct PackRows {
    const core::Row* rows;
    core::Table packed;

    KBEST_HOST_DEVICE void operator()(std::int64_t row, std::int64_t i) const {
        core::SetFloat(packed(row), i, core::FloatAt(rows[row], i));
    }
};

// For each row of log-probabilities, by core::ForEach.
struct PickScore {
    core::Table logProbs;
    const int* words;
    float* scores;

    KBEST_HOST_DEVICE void operator()(std::int64_t row, std::int64_t /*item*/) const {
        scores[row] = logProbs(row).At<float>(words[row]);
    }
};

}  // namespace kbest::transformer
