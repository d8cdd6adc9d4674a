// A search's work as jobs for core::ForEachTeam and core::ForEach.
#pragma once

#include "decode/beam_search/bookkeeping.h"

namespace kbest::search {

// A task for each sentence, whose brief is in place.
struct StartAll {
    State state;

    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t sentence) const {
        Bookkeeper<Team>(state, sentence).Start();
    }
};

// Numbers that travel to the device as a kernel's arguments. A copy from the host may wait, and this never
// does.
template <int kRoom>
struct Parcel {
    int* target = nullptr;
    int count = 0;
    int numbers[kRoom] = {};

    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t /*task*/) const {
        Team::ForEach(count, [&](int i) { target[i] = numbers[i]; });
    }
};

inline constexpr int kLargeParcel = 1000;  // a kernel's arguments may take 4 KiB

// One task. A usual sentence's tables fit the parcel, so it takes one launch.
struct StartOne {
    static constexpr int kRoom = 128;

    State state;
    int slot;
    Brief brief;
    Parcel<kRoom> tables;

    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t task) const {
        tables.Run<Team>(task);
        if (Team::IsLeader()) {
            Flags& flags = *state.flags;
            flags.unfinished += (brief.limits.maxLength > 0 ? 1 : 0) - (state.done[slot] == 0 ? 1 : 0);
            flags.allDone = flags.unfinished == 0 ? 1 : 0;
            state.briefs[slot] = brief;
        }
        Team::Sync();
        Bookkeeper<Team>(state, slot).Start();
    }
};

// A task for each sentence, when masks of their own are turned on in the midst of a search.
struct FillOwnMasks {
    State state;

    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t sentence) const {
        Bans<Team>(Sentence(state, sentence)).FillMasks(state.steps[sentence]);
    }
};

// A step for each word of some sentences.
struct CopyBias {
    core::Table source;  // absent for zeros
    core::Table target;
    int* sawPositive;  // for each of them, or null if a positive bias does not matter

    KBEST_HOST_DEVICE void operator()(std::int64_t row, std::int64_t word) const {
        const float bias = source.IsPresent() ? core::FloatAt(source(row), word) : 0;
        target(row).At<float>(word) = bias;
        if (bias > 0 && sawPositive != nullptr) core::RaiseTo(sawPositive + row, 1);
    }
};

// One task: turns a step's slots into State::places.
struct PlaceSentences {
    core::Row slots;
    int count;
    int sentences;
    int* places;
    int* faults;

    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t /*task*/) const {
        Team::ForEach(sentences, [&](int sentence) { places[sentence] = kLeftOut; });
        if (Team::IsLeader()) *faults = 0;
        Team::Sync();
        Team::ForEach(count, [&](int place) {
            const std::int64_t slot = slots.Index(place);
            if (slot == -1) return;
            if (slot < 0 || slot >= sentences || Team::Add(places + slot, place + 1) != kLeftOut)
                Team::Add(faults, 1);
        });
        Team::Sync();
        if (*faults > 0) Team::ForEach(sentences, [&](int sentence) { places[sentence] = kRefused; });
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

    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t sentence) const {
        Bookkeeper<Team>(state, sentence)
            .Advance(places != nullptr ? places[sentence] : 0, wereAdjusted, caller);
    }
};

}  // namespace kbest::search
