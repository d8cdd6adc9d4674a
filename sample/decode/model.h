// A tiny language model, counted from a few built-in sentences. It scores a word by the two before it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace kbest::decode {

using Words = std::vector<std::int64_t>;

// Word 0, which ends a sentence and also stands before its first word.
inline constexpr std::int64_t kFullStop = 0;

// A linear recurrent network, whose state holds the last two words one-hot, side by side:
//
//     state = embedding[word] + state x shift
//     logits = state x output + bias
struct Model {
    Model();

    [[nodiscard]] std::int64_t VocabularySize() const { return std::ssize(vocabulary); }
    [[nodiscard]] std::int64_t StateSize() const { return 2 * VocabularySize(); }

    // Throws std::invalid_argument for a word that the model does not know.
    [[nodiscard]] Words Encode(const std::string& text) const;
    [[nodiscard]] std::string Decode(const Words& words) const;

    // A sentence's log-probability, straight from the weights, with no state and no search.
    [[nodiscard]] double LogProb(const Words& words) const;

    std::vector<std::string> vocabulary;
    std::vector<float> embedding;  // [words, state]
    std::vector<float> shift;      // [state, state]
    std::vector<float> output;     // [state, words]
    std::vector<float> bias;       // [words]
};

}  // namespace kbest::decode
