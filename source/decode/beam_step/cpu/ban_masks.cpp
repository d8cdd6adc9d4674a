#include "decode/beam_step/cpu/ban_masks.h"

#include <algorithm>

namespace kbest::beam::cpu {
namespace {

bool BeamsShare(const WordSet& set) {
    return set.counts == nullptr && set.list.strides.inner == 0 && set.maskBeamStride == 0;
}

}  // namespace

std::int64_t BanMasks::Groups(const Problem& problem) {
    if (!problem.banned.list.IsPresent()) return 0;
    return std::int64_t{MaskGroups(problem.vocabulary)} * (BeamsShare(problem.banned) ? 1 : problem.beams);
}

const MaskGroup* BanMasks::Of(std::int64_t sentence, int beam) {
    const WordSet& set = problem_.banned;
    const std::int64_t count = set.Count(sentence * problem_.beams + beam);
    if (count == 0) return set.mask == nullptr ? nullptr : set.MaskOf(sentence, beam);
    if (!BeamsShare(set)) {
        MaskGroup* const own = storage_ + std::int64_t{beam} * MaskGroups(problem_.vocabulary);
        Fill(own, sentence, beam, count);
        return own;
    }
    if (set.list.strides.outer == 0 && set.maskSentenceStride == 0) sentence = 0;
    if (sharedFor_ != sentence) Fill(storage_, sentence, 0, count);
    sharedFor_ = sentence;
    return storage_;
}

void BanMasks::Fill(MaskGroup* mask, std::int64_t sentence, int beam, std::int64_t count) const {
    const WordSet& set = problem_.banned;
    const int vocabulary = problem_.vocabulary;
    if (set.mask != nullptr) {
        std::copy_n(set.MaskOf(sentence, beam), MaskGroups(vocabulary), mask);
    } else {
        std::fill_n(mask, MaskGroups(vocabulary), 0);
    }
    for (std::int64_t i = 0; i < count; ++i) {
        const std::int64_t entry = set.list(sentence, beam).Get(i);
        if (entry != kNoWord) AddWord(mask, BitFor(entry, vocabulary));
    }
}

}  // namespace kbest::beam::cpu
