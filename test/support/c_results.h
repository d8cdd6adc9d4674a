// For tests of the C functions that run a model.
#pragma once

#include <kbest/c_generator.h>
#include <kbest/generator.h>

#include <utility>
#include <vector>

#include "support/c_calls.h"

namespace kbest::test {

inline kbest_words WordsOf(const Phrase& words) { return {words.data(), words.size()}; }

// Compares `results` with those of C++, and destroys them.
inline void ExpectResults(const kbest_translations*& results, const std::vector<Generated>& expected) {
    ASSERT_EQ(results->count, expected.size());
    for (std::size_t i = 0; i < expected.size(); ++i) {
        const kbest_translation& found = results->items[i];
        EXPECT_EQ(found.fault, expected[i].fault);
        EXPECT_EQ(found.is_cancelled != 0, expected[i].isCancelled);
        ASSERT_EQ(found.hypotheses.count, expected[i].hypotheses.size());
        for (std::size_t j = 0; j < found.hypotheses.count; ++j) {
            const kbest_hypothesis& one = found.hypotheses.items[j];
            const Hypothesis& wanted = expected[i].hypotheses[j];
            EXPECT_EQ(Phrase(one.words.items, one.words.items + one.words.count), wanted.words);
            EXPECT_EQ(std::vector(one.word_scores, one.word_scores + one.words.count), wanted.wordScores);
            EXPECT_EQ(one.score, wanted.score);
        }
    }
    kbest_translations_destroy(std::exchange(results, nullptr));
}

}  // namespace kbest::test
