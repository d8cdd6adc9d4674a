#include "decode/model.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <span>
#include <sstream>
#include <stdexcept>

namespace kbest::decode {
namespace {

constexpr const char* kText =
    ". the cat sleeps on the warm mat . the cat chases a grey mouse . the dog chases a red ball . "
    "the dog sleeps under the old tree . a grey mouse hides under the floor . "
    "a bird sings in the old tree . we look for the best words . we look at the red ball . "
    "the cat sleeps on a warm roof . we look for the best way home .";

std::vector<std::string> Split(const std::string& text) {
    std::istringstream stream(text);
    return {std::istream_iterator<std::string>(stream), {}};
}

void CountsToLogProbs(std::span<float> counts) {
    const float total = std::accumulate(counts.begin(), counts.end(), 0.0F);
    for (float& count : counts) count = std::log(count / total);
}

}  // namespace

Model::Model() {
    for (const std::string& word : Split(kText)) {
        if (std::ranges::find(vocabulary, word) == vocabulary.end()) vocabulary.push_back(word);
    }
    const std::int64_t size = VocabularySize();
    embedding.resize(size * StateSize());
    shift.resize(StateSize() * StateSize());
    for (std::int64_t word = 0; word < size; ++word) {
        embedding[word * StateSize() + word] = 1;
        shift[word * StateSize() + size + word] = 1;
    }

    // Naive Bayes: log P(word | last) + log P(word | the one before) - log P(word).
    constexpr float kUnseenCount = 0.02F;
    output.assign(StateSize() * size, kUnseenCount);
    bias.assign(size, 1);
    const Words text = Encode(kText);
    for (std::size_t i = 1; i < text.size(); ++i) {
        ++bias[text[i]];
        ++output[text[i - 1] * size + text[i]];
        if (i >= 2) ++output[(size + text[i - 2]) * size + text[i]];
    }
    for (std::int64_t row = 0; row < StateSize(); ++row)
        CountsToLogProbs(std::span(output).subspan(row * size, size));
    CountsToLogProbs(bias);
    for (float& value : bias) value = -value;
}

Words Model::Encode(const std::string& text) const {
    Words words;
    for (const std::string& word : Split(text)) {
        const auto found = std::ranges::find(vocabulary, word);
        if (found == vocabulary.end()) throw std::invalid_argument("the model does not know \"" + word + '"');
        words.push_back(found - vocabulary.begin());
    }
    return words;
}

std::string Model::Decode(const Words& words) const {
    std::string text;
    for (const std::int64_t word : words)
        text += (text.empty() || word == kFullStop ? "" : " ") + vocabulary[word];
    return text;
}

double Model::LogProb(const Words& words) const {
    const std::int64_t size = VocabularySize();
    double logProb = 0;
    for (std::size_t i = 0; i < words.size(); ++i) {
        const auto logit = [&](std::int64_t word) {
            const double nearer = output[(i >= 1 ? words[i - 1] : kFullStop) * size + word];
            const double farther =
                i >= 1 ? output[(size + (i >= 2 ? words[i - 2] : kFullStop)) * size + word] : 0;
            return nearer + farther + bias[word];
        };
        double sum = 0;
        for (std::int64_t word = 0; word < size; ++word) sum += std::exp(logit(word));
        logProb += logit(words[i]) - std::log(sum);
    }
    return logProb;
}

}  // namespace kbest::decode
