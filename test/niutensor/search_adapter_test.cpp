// The search adapter, called as NiuTrans.NMT calls it, against searches that use no cache and no kbest.
#include <gmock/gmock.h>
#include <kbest/memory.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "support/devices.h"
#include "toolkit/tensor/XUtility.h"
#include "translator/nmt/translate/Searcher.h"

void nts::XMemCopy(void* target, int targetDevID, const void* source, int sourceDevID, std::size_t bytes) {
    kbest::XMemCopy(target, targetDevID, source, sourceDevID, bytes);
}

// As in NiuTensor's pools, the memory is aligned for its items only.
void nts::InitTensor(XTensor* tensor, int order, const int* shape, TENSOR_DATA_TYPE type, int devID) {
    *tensor = {nullptr, type, devID, 1, order, {}, false, nullptr};
    for (int dim = 0; dim < order; ++dim) tensor->unitNum *= tensor->dimSize[dim] = shape[dim];
    tensor->memory.reset(kbest::XMemAlloc(devID, (tensor->unitNum + 1) * sizeof(float)),
                         [devID](void* memory) { kbest::XMemFree(devID, memory); });
    tensor->data = static_cast<float*>(tensor->memory.get()) + 1;
}

namespace kbest::test::search_adapter_test {
namespace {

using Words = std::vector<int>;

struct Translation {
    Words words;  // without the end word
    double score = -INFINITY;
};

std::vector<Words> RandomSentences(int count) {
    std::mt19937 random(count);
    std::vector<Words> sentences(count);
    for (Words& sentence : sentences) {
        sentence.resize(3 + random() % 10);
        for (int& word : sentence) word = static_cast<int>(3 + random() % 100);
    }
    return sentences;
}

std::vector<Translation> Translate(nmt::NMTModel& model, const std::vector<Words>& sentences) {
    nts::XTensor input = {};
    nts::XTensor padding = {};
    nts::XTensor score = {};
    nmt::MakeBatch(sentences, model.outputLayer->w->devID, input, padding);
    std::vector<nmt::IntList> lists(sentences.size());
    std::vector<nmt::IntList*> outputs(lists.size());
    std::ranges::transform(lists, outputs.begin(), [](nmt::IntList& list) { return &list; });
    if (model.config->translation.beamSize == 1) {
        nmt::GreedySearch search;
        search.Init(*model.config);
        search.Search(&model, input, padding, outputs.data());
    } else {
        nmt::BeamSearch search;
        search.Init(*model.config);
        search.Search(&model, input, padding, outputs.data(), score);
    }
    std::vector<Translation> translations(lists.size());
    for (std::size_t i = 0; i < lists.size(); ++i)
        translations[i] = {lists[i].items, score.data == nullptr ? 0 : static_cast<float*>(score.data)[i]};
    return translations;
}

std::vector<double> LogProbsOf(const nmt::NMTModel& model, const Words& source, Words words) {
    words.insert(words.begin(), model.config->model.sos);
    std::vector<double> scores = nmt::LogitsOf(model, source, words);
    double sum = 0;
    for (const double logit : scores) sum += std::exp(logit);
    for (double& logit : scores) logit -= std::log(sum);
    return scores;
}

// Of the best `beams` continuations, those that end become translations, and the best `beams` others go on.
Translation SearchPlainly(const nmt::NMTModel& model, const Words& source, int limit) {
    const auto& settings = model.config->translation;
    std::vector<Translation> live = {{{}, 0}};
    Translation best;
    for (int length = 1; length <= limit; ++length) {
        std::vector<Translation> all;
        for (const Translation& beam : live) {
            const std::vector<double> scores = LogProbsOf(model, source, beam.words);
            for (int word = 0; word < std::ssize(scores); ++word) {
                all.push_back({beam.words, beam.score + scores[word]});
                all.back().words.push_back(word);
            }
        }
        std::ranges::stable_sort(all, std::greater(), &Translation::score);
        live.clear();
        for (int rank = 0; rank < std::ssize(all); ++rank) {
            const auto& [words, logProb] = all[rank];
            const bool ends = words.back() == model.config->model.eos;
            const double score = logProb / std::pow((5.0 + length) / 6, settings.lenAlpha);
            if (rank < settings.beamSize && (ends || length == limit) && score > best.score)
                best = {{words.begin(), words.end() - (ends ? 1 : 0)}, score};
            if (!ends && std::ssize(live) < settings.beamSize) live.push_back(all[rank]);
        }
    }
    return best;
}

Words TakeLikeliestWords(const nmt::NMTModel& model, const Words& source, int limit) {
    Words words;
    while (std::ssize(words) < limit) {
        const std::vector<double> scores = LogProbsOf(model, source, words);
        const int word = static_cast<int>(std::ranges::max_element(scores) - scores.begin());
        if (word == model.config->model.eos) break;
        words.push_back(word);
    }
    return words;
}

void ExpectPlainResults(nmt::NMTModel& model, const std::vector<Words>& sentences, int limit) {
    const std::vector<Translation> found = Translate(model, sentences);
    for (std::size_t i = 0; i < sentences.size(); ++i) {
        if (model.config->translation.beamSize == 1) {
            EXPECT_EQ(found[i].words, TakeLikeliestWords(model, sentences[i], limit)) << "sentence " << i;
        } else {
            const Translation expected = SearchPlainly(model, sentences[i], limit);
            EXPECT_EQ(found[i].words, expected.words) << "sentence " << i;
            EXPECT_NEAR(found[i].score, expected.score, 1e-4) << "sentence " << i;
        }
    }
}

using SearchAdapterTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(SearchAdapterTest);

TEST_P(SearchAdapterTest, FindsWhatAPlainSearchFindsAndDropsFinishedSentences) {
    for (const int beams : {1, 3, 12}) {
        for (const int heads : {1, 2}) {
            SCOPED_TRACE(testing::Message() << beams << " beams, " << heads << " heads");
            nmt::NMTModel model(13, devID);
            model.decoder->heads = heads;
            model.config->translation.beamSize = beams;
            model.config->translation.lenAlpha = 1.5F;
            const int sentences = 240 / beams;
            ExpectPlainResults(model, RandomSentences(sentences), 15);  // 1.25 x the longest source

            const std::vector<int>& rows = model.decoder->rowsSeen;
            EXPECT_LT(rows.back(), rows.front());
            for (const int count : rows) EXPECT_EQ(count % (2 * beams), 0);
        }
    }
}

TEST_P(SearchAdapterTest, FollowsTheToolkitsFlags) {
    for (const int beams : {1, 4}) {
        nmt::NMTModel model(30, devID);
        model.config->model = {.sos = 7, .eos = 4, .encPreLN = false, .decPreLN = true};
        model.config->translation = {.beamSize = beams, .maxLen = 4, .lenAlpha = 3, .maxLenAlpha = 2};
        ExpectPlainResults(model, RandomSentences(9), 4);
        model.config->model = {.sos = 0, .eos = 1, .encPreLN = true, .decPreLN = false};
        model.config->translation = {.beamSize = beams, .maxLen = 200, .lenAlpha = 0, .maxLenAlpha = 0.5F};
        ExpectPlainResults(model, {{3, 4, 5, 6, 7, 8, 9}}, 3);

        model.config->translation.maxLen = 0;
        EXPECT_THAT(
            [&] {
                Translate(model, {{3, 4}});
            },
            testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("-maxlen")));
    }
}

TEST_P(SearchAdapterTest, LogsASentenceWithNaNsAndTranslatesTheOthers) {
    nmt::NMTModel model(30, devID);
    model.config->translation.beamSize = 4;
    const Words good = {3, 4, 5, 6};
    testing::internal::CaptureStderr();
    const std::vector<Translation> found = Translate(model, {{3, nmt::kPoison}, good});
    EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("NaN"));
    EXPECT_THAT(found[0].words, testing::IsEmpty());
    EXPECT_EQ(found[1].words, SearchPlainly(model, good, 5).words);
}

}  // namespace
}  // namespace kbest::test::search_adapter_test
