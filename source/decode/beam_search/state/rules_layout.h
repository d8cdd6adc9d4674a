// Lays sentences' rules out for the device: tables that are copied there, and then a step's work arrays.
#pragma once

#include <kbest/scratch_layout.h>

#include <cstddef>
#include <span>
#include <vector>

#include "decode/beam_search/options/setup.h"
#include "decode/beam_search/state/state.h"

namespace kbest::search {

// As with a ScratchLayout, run the same code twice: with no memory to learn the sizes, and then with it.
class RulesLayout {
public:
    RulesLayout(const Setup& setup, const State& state) : setup_(setup), state_(state) {
        tables_.reserve(128);  // enough for a usual sentence
    }
    // `memory` has measured.Bytes(), and the tables belong at its start.
    RulesLayout(const RulesLayout& measured, void* memory);

    // The sentence must have been checked.
    SentenceRules Add(const BeamSearchSentence& sentence);
    // Adds only the sequences of two or more words. A single word belongs in a mask.
    Phrases AddSequences(const std::vector<Phrase>& sequences);

    [[nodiscard]] const std::vector<int>& Tables() const { return tables_; }
    [[nodiscard]] std::size_t Bytes() const { return TableBytes() + work_.Bytes(); }

private:
    [[nodiscard]] std::size_t TableBytes() const {
        return detail::ScratchLayout::Aligned(tables_.size() * sizeof(int));
    }
    // Where the next number of the tables will lie on the device.
    [[nodiscard]] const int* Next() const { return base_ != nullptr ? base_ + tables_.size() : nullptr; }

    const int* AddWords(const Phrase& words);
    Phrases AddPhrases(std::span<const Phrase* const> phrases);
    Glossary AddTerms(const BeamSearchSentence& sentence);
    void AddFallbacks(const Phrase& phrase);

    const Setup& setup_;
    const State& state_;
    const int* base_ = nullptr;
    std::vector<int> tables_;
    detail::ScratchLayout work_;
};

// The indices in the logits of these words, and of the sequences that are one word long, sorted.
std::vector<int> IndicesToBan(const Vocabulary& vocabulary, const Phrase& words,
                              const std::vector<Phrase>& sequences);

}  // namespace kbest::search
