// The penalties for a row's repeated words, on logits that are already dense f32.
#pragma once

#include "decode/sample/row_draw.h"

namespace kbest::sampling {

// A job for core::ForEachTeam, with a task for each row.
struct Penalties {
    // What is known of each entry of a list.
    struct Entry {
        float logit;
        int count;  // of its word, in the whole list
    };

    Table repeated;
    int vocabulary = 1;
    float repetition = 1;
    float presence = 0;
    float frequency = 0;
    Table repetitions = {};  // each row's own, if present
    Table presences = {};
    Table frequencies = {};

    float* logits = nullptr;   // [rows, vocabulary]
    Entry* entries = nullptr;  // [rows, repeated.length]
    int* faults = nullptr;     // [rows]

    // A word is counted in the place of its own logit, which needs no table as large as the vocabulary.
    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t row) const {
        const Rates rates{SettingOf(repetitions, row, repetition), SettingOf(presences, row, presence),
                          SettingOf(frequencies, row, frequency)};
        if (rates.Fault() != core::Cause::kNone) return Report(row, rates.Fault());

        float* const own = logits + row * vocabulary;
        ForEachWord<Team>(row, [&](Entry& entry, int word) { entry.logit = own[word]; });
        ForEachWord<Team>(row, [&](Entry& /*entry*/, int word) { own[word] = 0; });
        ForEachWord<Team>(row, [&](Entry& /*entry*/, int word) { CountIn(own + word); });
        ForEachWord<Team>(row, [&](Entry& entry, int word) { entry.count = math::BitCast<int>(own[word]); });
        ForEachWord<Team>(row, [&](Entry& entry, int word) { own[word] = rates.Apply(entry); });
    }

private:
    struct Rates {
        float repetition;
        float presence;
        float frequency;

        [[nodiscard]] KBEST_HOST_DEVICE core::Cause Fault() const {
            if (!IsFinite(repetition) || repetition <= 0) return core::Cause::kRepetitionPenalty;
            if (!IsFinite(presence)) return core::Cause::kPresencePenalty;
            return IsFinite(frequency) ? core::Cause::kNone : core::Cause::kFrequencyPenalty;
        }

        // Each step rounds once, so that every device gives the same bits.
        [[nodiscard]] KBEST_HOST_DEVICE float Apply(const Entry& entry) const {
            if (entry.logit == -INFINITY) return entry.logit;
            const float scaled =
                entry.logit > 0 ? entry.logit / repetition : UnfusedProduct(entry.logit, repetition);
            return (scaled - presence) - UnfusedProduct(frequency, static_cast<float>(entry.count));
        }
    };

    // Adds 1 to the float's bits.
    KBEST_HOST_DEVICE static void CountIn(float* place) {
#ifdef __CUDA_ARCH__
        atomicAdd(reinterpret_cast<int*>(place), 1);
#else
        *place = math::BitCast<float>(math::BitCast<int>(*place) + 1);
#endif
    }

    KBEST_HOST_DEVICE void Report(std::int64_t row, core::Cause cause) const {
        core::RaiseTo(faults + row, static_cast<int>(cause));
    }

    template <class Team, class Visit>
    KBEST_HOST_DEVICE void ForEachWord(std::int64_t row, const Visit& visit) const {
        Team::ForEach(static_cast<int>(repeated.length), [&](int i) {
            const std::int64_t word = repeated(row).Get(i);
            if (decode::IsBadWord(word, vocabulary)) return Report(row, core::Cause::kSampleRepeatedWord);
            if (word != decode::kNoWord) visit(entries[row * repeated.length + i], static_cast<int>(word));
        });
        Team::Sync();
    }
};

}  // namespace kbest::sampling
