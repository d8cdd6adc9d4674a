// What a step runs on the search's device before and after BeamStep, by core::ForEachTeam.
#pragma once

#include "decode/beam_search/step/bookkeeping.h"

namespace kbest::search {

// One task: turns a step's slots into State::places, and into the list that BeamStep takes.
struct PlaceSentences {
    core::Row slots;
    int count;
    int sentences;
    int* places;
    int* checked;  // [count]: the slots, or if any is bad, -1 for all
    int* faults;

    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t /*task*/) const {
        Team::ForEach(sentences, [&](int sentence) { places[sentence] = kSentenceWaits; });
        if (Team::IsLeader()) *faults = 0;
        Team::Sync();
        Team::ForEach(count, [&](int place) {
            const std::int64_t slot = slots.Index(place);
            if (slot == -1) return;
            if (slot < 0 || slot >= sentences || Team::Add(places + slot, place + 1) != kSentenceWaits)
                Team::Add(faults, 1);
        });
        Team::Sync();
        if (*faults > 0) Team::ForEach(sentences, [&](int sentence) { places[sentence] = kBadSlots; });
        Team::ForEach(count, [&](int place) {
            checked[place] = *faults > 0 ? -1 : static_cast<int>(slots.Index(place));
        });
    }
};

// A task for each sentence. A row of either table is one sentence's beams.
struct AdjustBeams {
    State state;
    const int* places;  // null without slots
    core::Table ended;
    core::Table additions;

    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t sentence) const {
        const std::int64_t place = places != nullptr ? places[sentence] : sentence;
        if (place >= 0) Bookkeeper<Team>(state, sentence).Adjust(ended(place), additions(place));
    }
};

// A task for each sentence.
struct AdvanceBeams {
    State state;
    const int* places;
    bool wereAdjusted;
    core::FaultSink caller;
    core::Table logits;  // with the bias and the mask, the inputs of this step's BeamStep
    core::Table bias;
    core::Table allowed;

    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t sentence) const {
        const int place = places != nullptr ? places[sentence] : static_cast<int>(sentence);
        Bookkeeper<Team>(state, sentence)
            .Advance(place, wereAdjusted, {logits(place), bias(sentence), allowed(place)}, caller);
    }
};

}  // namespace kbest::search
