// The passes over whole sentences, which lie one after another with no padding.
#pragma once

#include "transformer/loop/round.h"

namespace kbest::transformer {

// The rows that a request takes in the largest of its passes.
std::int64_t PassTokensOf(const Request& request);

// Gives each sentence its source's keys and values, if the model has a source. It runs the encoder for that,
// unless the caller has.
void EncodeSources(const Site& site, Round& round, Sentences sentences, std::size_t& usedBytes);

// Fills the cache of each sentence whose prompt has more words than the one that its first step reads.
void ReadPrompts(const Site& site, Round& round, Sentences sentences, int beams);

// Finds the log-probability of each word of each sentence's target, at most `rowsAtOnce` at a time.
void ScoreTargets(const Site& site, Round& round, Sentences sentences, std::int64_t rowsAtOnce);

// Ends the task of such a sentence, once its round has run.
void FinishScoring(const Sentence& sentence);

}  // namespace kbest::transformer
