// What Reset and Admit run on the search's device, by core::ForEachTeam and core::ForEach.
#pragma once

#include "decode/beam_search/step/bookkeeping.h"

namespace kbest::search {

// A task for each sentence, whose rules have been uploaded.
struct StartAll {
    State state;

    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t sentence) const {
        Bookkeeper<Team>(state, sentence).Start();
    }
};

// Uploads numbers as a kernel's arguments. Unlike a copy from the host, a launch never waits.
template <int kCapacity>
struct InlineUpload {
    int* target = nullptr;
    int count = 0;
    int numbers[kCapacity] = {};

    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t /*task*/) const {
        Team::ForEach(count, [&](int i) { target[i] = numbers[i]; });
    }
};

inline constexpr int kLargestUpload = 1000;  // a kernel's arguments may take 4 KiB

// All that starts one sentence. A usual sentence's tables fit `tables`, so it takes one launch.
struct SlotStart {
    static constexpr int kCapacity = 128;

    int slot;
    SentenceRules rules;
    InlineUpload<kCapacity> tables;

    template <class Team>
    KBEST_HOST_DEVICE void Run(const State& state) const {
        tables.Run<Team>(0);
        if (Team::IsLeader()) state.rules[slot] = rules;
        Team::Sync();
        Bookkeeper<Team>(state, slot).Start();
    }
};

// One task, which starts one sentence.
struct StartOne {
    State state;
    SlotStart start;

    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t /*task*/) const {
        if (Team::IsLeader()) {
            Flags& flags = *state.flags;
            flags.unfinished +=
                (start.rules.limits.maxLength > 0 ? 1 : 0) - (state.done[start.slot] == 0 ? 1 : 0);
            flags.allDone = flags.unfinished == 0 ? 1 : 0;
        }
        start.Run<Team>(state);
    }
};

// A task for each of several sentences, in a search whose count of unfinished ones nobody reads.
struct StartSome {
    State state;
    const SlotStart* starts;

    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t task) const {
        starts[task].Run<Team>(state);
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

// Copies some sentences' bias, one word at a time.
struct CopyBias {
    core::Table source;  // absent for zeros
    core::Table target;
    int* sawPositive;  // for each of those sentences, or null if a positive bias does not matter

    KBEST_HOST_DEVICE void operator()(std::int64_t row, std::int64_t word) const {
        const float bias = source.IsPresent() ? core::FloatAt(source(row), word) : 0;
        target(row).At<float>(word) = bias;
        if (bias > 0 && sawPositive != nullptr) core::RaiseTo(sawPositive + row, 1);
    }
};

}  // namespace kbest::search
