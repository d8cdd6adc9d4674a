// Translates NiuTrans.NMT's batches on a kbest_generator, under the toolkit's flags. It is C++11.
#pragma once

#include <kbest/c_generator.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "niutrans_nmt_model.h"

namespace kbest_adapter {

struct Sentence {
    std::vector<std::int64_t> source;
    int maxLength = 0;
    int number = 0;  // for the log, from 1

    std::vector<int> translation;  // without the end word
    float score = -1e9F;           // the toolkit's score for no translation
};

class Search {
public:
    Search(const nmt::NMTConfig& config, int beams)
        : beams_(beams),
          lengthExponent_(config.translation.lenAlpha),
          maxLength_(config.translation.maxLen),
          wordsPerSourceWord_(config.translation.maxLenAlpha),
          startWord_(config.model.sos),
          endWord_(config.model.eos) {}

    // Copies the model's weights, unless the last call has.
    void Use(const nmt::NMTModel& model) {
        if (&model == model_) return;
        kbest_generator* made = nullptr;
        Check(kbest_generator_create(LoadModel(model).get(), nullptr, &made));
        generator_.reset(made);
        model_ = &model;
    }

    // Both tensors are [sentences, positions], and `padding` is 0 where a sentence has no word.
    std::vector<Sentence> ReadBatch(const nts::XTensor& input, const nts::XTensor& padding) const {
        const int positions = input.dimSize[1];
        const int maxLength = LengthLimit(positions);
        const std::vector<int> words = Download<int>(input);
        const std::vector<float> isWord = DownloadAsFloats(padding);
        std::vector<Sentence> sentences(input.dimSize[0]);
        for (int row = 0; row < input.dimSize[0]; ++row) {
            for (int i = row * positions; i < (row + 1) * positions; ++i) {
                if (isWord[i] != 0) sentences[row].source.push_back(words[i]);
            }
            sentences[row].maxLength = maxLength;
            sentences[row].number = row + 1;
        }
        return sentences;
    }

    void Translate(std::vector<Sentence>& sentences) const {
        std::vector<kbest_request> requests(sentences.size(), KBEST_REQUEST_INIT);
        std::vector<const kbest_request*> list(sentences.size());
        for (size_t i = 0; i < sentences.size(); ++i) {
            requests[i].source = {sentences[i].source.data(), sentences[i].source.size()};
            requests[i].max_length = sentences[i].maxLength;
            list[i] = &requests[i];
        }
        kbest_search_settings settings = KBEST_SEARCH_SETTINGS_INIT;
        settings.beams = beams_;
        settings.start_word = startWord_;
        settings.end_words = {&endWord_, 1};
        settings.length_penalty = KBEST_LENGTH_PENALTY_GNMT;
        settings.length_exponent = lengthExponent_;

        const kbest_translations* results = nullptr;
        Check(kbest_generator_generate(generator_.get(), list.data(), list.size(), &settings, &results));
        const std::unique_ptr<const kbest_translations, void (*)(const kbest_translations*)> owner(
            results, kbest_translations_destroy);
        for (size_t i = 0; i < sentences.size(); ++i) Take(results->items[i], sentences[i]);
    }

private:
    // As in the toolkit, a batch's longest source sets the limit for all its sentences.
    int LengthLimit(int positions) const {
        const float limit =
            std::min(static_cast<float>(positions) * wordsPerSourceWord_, static_cast<float>(maxLength_));
        if (limit >= 1) return limit < static_cast<float>(maxLength_) ? static_cast<int>(limit) : maxLength_;
        Fail("-maxlen is " + std::to_string(maxLength_) + " and -maxlenalpha is " +
             std::to_string(wordsPerSourceWord_) +
             ", but they must allow at least one word for a source of " + std::to_string(positions));
    }

    // A NaN, as float16 can give one sentence, must not cost the translations of all the others. So it only
    // goes to the toolkit's log.
    static void Take(const kbest_translation& result, Sentence& sentence) {
        if (result.fault != KBEST_FAULT_NONE)
            LOG("kbest: sentence %d has no translation, since its logits hold a NaN or +inf",
                sentence.number);
        if (result.hypotheses.count == 0) return;
        const kbest_hypothesis& best = result.hypotheses.items[0];
        const size_t length = best.words.count - (best.has_end_word != 0 ? 1 : 0);
        sentence.translation.assign(best.words.items, best.words.items + length);
        sentence.score = best.score;
    }

    int beams_;
    float lengthExponent_;
    int maxLength_;
    float wordsPerSourceWord_;
    std::int64_t startWord_;
    std::int64_t endWord_;
    const nmt::NMTModel* model_ = nullptr;
    std::unique_ptr<kbest_generator, void (*)(kbest_generator*)> generator_{nullptr, kbest_generator_destroy};
};

}  // namespace kbest_adapter
