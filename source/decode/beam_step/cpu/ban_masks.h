// One thread's masks of the words that the beams of its sentence may not take.
#pragma once

#include <algorithm>
#include <cstdint>

#include "decode/beam_step/problem.h"

namespace kbest::beam::cpu {

class BanMasks {
public:
    // The size of `storage`.
    static std::int64_t Groups(const Problem& problem) {
        if (!problem.banned.HasLists() && !problem.allowed.IsPresent()) return 0;
        return std::int64_t{MaskGroups(problem.vocabulary)} * (BeamsShare(problem) ? 1 : problem.beams);
    }

    BanMasks(const Problem& problem, MaskGroup* storage) : problem_(problem), storage_(storage) {}

    // Null if nothing is banned. The mask is valid until a call for another sentence. A list that beams or
    // sentences share is read once.
    const MaskGroup* Of(std::int64_t place, int beam) {
        const std::int64_t sentence = problem_.SentenceAt(place);
        const WordSet& set = problem_.banned;
        if (set.ListOf(sentence, beam, problem_.beams).count == 0 && !problem_.allowed.IsPresent())
            return set.mask == nullptr ? nullptr : set.MaskOf(sentence, beam);
        if (!BeamsShare(problem_)) {
            MaskGroup* const own = storage_ + std::int64_t{beam} * MaskGroups(problem_.vocabulary);
            Fill(own, place, beam);
            return own;
        }
        const bool sentencesShare =
            set.list.strides.outer == 0 && set.maskSentenceStride == 0 && problem_.allowed.strides.outer == 0;
        const std::int64_t owner = sentencesShare ? 0 : sentence;
        if (sharedFor_ != owner) Fill(storage_, place, 0);
        sharedFor_ = owner;
        return storage_;
    }

private:
    static bool BeamsShare(const Problem& problem) {
        const WordSet& set = problem.banned;
        return set.spans == nullptr && set.list.strides.inner == 0 && set.maskBeamStride == 0 &&
               problem.allowed.strides.inner == 0;
    }

    void Fill(MaskGroup* mask, std::int64_t place, int beam) const {
        const std::int64_t sentence = problem_.SentenceAt(place);
        const WordSet& set = problem_.banned;
        const int vocabulary = problem_.vocabulary;
        if (set.mask != nullptr) {
            std::copy_n(set.MaskOf(sentence, beam), MaskGroups(vocabulary), mask);
        } else {
            std::fill_n(mask, MaskGroups(vocabulary), 0);
        }
        if (problem_.allowed.IsPresent()) {
            const core::Row allowed = problem_.allowed(place, beam);
            const int whole = vocabulary / 32;
            for (int group = 0; group < whole; ++group) mask[group] |= ~allowed.At<MaskGroup>(group);
            // The bits past the last word must not look like the one for a bad entry.
            if (vocabulary % 32 != 0) mask[whole] |= ~allowed.At<MaskGroup>(whole) & (BitOf(vocabulary) - 1);
        }
        const WordList list = set.ListOf(sentence, beam, problem_.beams);
        for (std::int64_t i = 0; i < list.count; ++i) {
            const std::int64_t entry = set.Entry(list, i);
            if (entry != kNoWord) AddWord(mask, BitFor(entry, vocabulary));
        }
    }

    const Problem& problem_;
    MaskGroup* storage_;
    std::int64_t sharedFor_ = -1;  // the sentence whose shared mask is in the storage
};

}  // namespace kbest::beam::cpu
