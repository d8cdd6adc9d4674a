// Builds a beam's mask of banned words from the call's lists and masks.
#include "decode/beam_step/cpu/ban_masks.h"

#include <algorithm>

namespace kbest::beam::cpu {
namespace {

bool BeamsShare(const Problem& problem) {
    const WordSet& set = problem.banned;
    return set.spans == nullptr && set.list.strides.inner == 0 && set.maskBeamStride == 0 &&
           problem.allowed.strides.inner == 0;
}

bool SentencesShare(const Problem& problem) {
    return problem.banned.list.strides.outer == 0 && problem.banned.maskSentenceStride == 0 &&
           problem.allowed.strides.outer == 0;
}

}  // namespace

std::int64_t BanMasks::Groups(const Problem& problem) {
    if (!problem.banned.HasLists() && !problem.allowed.IsPresent()) return 0;
    return std::int64_t{MaskGroups(problem.vocabulary)} * (BeamsShare(problem) ? 1 : problem.beams);
}

const MaskGroup* BanMasks::Of(std::int64_t sentence, int beam) {
    const WordSet& set = problem_.banned;
    if (set.ListOf(sentence, beam, problem_.beams).count == 0 && !problem_.allowed.IsPresent())
        return set.mask == nullptr ? nullptr : set.MaskOf(sentence, beam);
    if (!BeamsShare(problem_)) {
        MaskGroup* const own = storage_ + std::int64_t{beam} * MaskGroups(problem_.vocabulary);
        Fill(own, sentence, beam);
        return own;
    }
    const std::int64_t owner = SentencesShare(problem_) ? 0 : sentence;
    if (sharedFor_ != owner) Fill(storage_, sentence, 0);
    sharedFor_ = owner;
    return storage_;
}

void BanMasks::Fill(MaskGroup* mask, std::int64_t sentence, int beam) const {
    const WordSet& set = problem_.banned;
    const int vocabulary = problem_.vocabulary;
    if (set.mask != nullptr) {
        std::copy_n(set.MaskOf(sentence, beam), MaskGroups(vocabulary), mask);
    } else {
        std::fill_n(mask, MaskGroups(vocabulary), 0);
    }
    if (problem_.allowed.IsPresent()) {
        const core::Row allowed = problem_.allowed(problem_.PlaceOf(sentence), beam);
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

}  // namespace kbest::beam::cpu
