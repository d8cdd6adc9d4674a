// Applies the repetition, presence and frequency penalties, in place, to logits that are dense f32.
#pragma once

#include "decode/sample/row_draw.h"

namespace kbest::sampling {

// A repeated word's logit or log-probability. It rounds once, so that every device gives the same bits.
KBEST_HOST_DEVICE inline float WithRepetitionPenalty(float logit, float penalty) {
    return logit > 0 ? logit / penalty : UnfusedProduct(logit, penalty);
}

// A job for core::ForEachTeam, with a task for each row.
struct Penalties {
    // For one entry of a row's list: its word's logit, and how often the list holds that word.
    struct Entry {
        float logit;
        int count;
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

    // Each listed word's logit is saved, and its place then serves as the word's counter. So no table of
    // counts as large as the vocabulary is needed.
    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t row) const {
        const Settings settings{SettingOf(repetitions, row, repetition), SettingOf(presences, row, presence),
                                SettingOf(frequencies, row, frequency)};
        if (settings.Fault() != core::Cause::kNone) return Report(row, settings.Fault());

        float* const own = logits + row * vocabulary;
        ForEachWord<Team>(row, [&](Entry& entry, int word) { entry.logit = own[word]; });
        ForEachWord<Team>(row, [&](Entry& /*entry*/, int word) { own[word] = 0; });
        ForEachWord<Team>(row, [&](Entry& /*entry*/, int word) { Increment(own + word); });
        ForEachWord<Team>(row, [&](Entry& entry, int word) { entry.count = math::BitCast<int>(own[word]); });
        ForEachWord<Team>(row, [&](Entry& entry, int word) { own[word] = settings.Apply(entry); });
    }

private:
    struct Settings {
        float repetition;
        float presence;
        float frequency;

        [[nodiscard]] KBEST_HOST_DEVICE core::Cause Fault() const {
            if (!IsFinite(repetition) || repetition <= 0) return core::Cause::kRepetitionPenalty;
            if (!IsFinite(presence)) return core::Cause::kPresencePenalty;
            return IsFinite(frequency) ? core::Cause::kNone : core::Cause::kFrequencyPenalty;
        }

        // Each operation rounds once, so that every device gives the same bits.
        [[nodiscard]] KBEST_HOST_DEVICE float Apply(const Entry& entry) const {
            if (entry.logit == -INFINITY) return entry.logit;
            const float scaled = WithRepetitionPenalty(entry.logit, repetition);
            return (scaled - presence) - UnfusedProduct(frequency, static_cast<float>(entry.count));
        }
    };

    // Adds 1 to the integer that the float's place holds for the moment.
    KBEST_HOST_DEVICE static void Increment(float* place) {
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
