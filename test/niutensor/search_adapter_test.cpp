// The NiuTrans.NMT adapter, called as the toolkit calls it, against searches that use no cache and no kbest.
#include <gmock/gmock.h>
#include <kbest/memory.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "support/devices.h"
#include "support/errors.h"
#include "support/files.h"
#include "toolkit/tensor/XUtility.h"
#include "translator/nmt/Reference.h"
#include "translator/nmt/translate/Translator.h"

void nts::XMemCopy(void* target, int targetDevID, const void* source, int sourceDevID, std::size_t bytes) {
    kbest::XMemCopy(target, targetDevID, source, sourceDevID, bytes);
}

// As in NiuTensor's pools, the memory is aligned for its items only.
void nts::InitTensor(XTensor* tensor, int order, const int* shape, TENSOR_DATA_TYPE type, int devID) {
    *tensor = {nullptr, type, devID, 1, order, {}, false, nullptr};
    for (int dim = 0; dim < order; ++dim) tensor->unitNum *= tensor->dimSize[dim] = shape[dim];
    const std::size_t itemBytes = type == X_FLOAT16 ? 2 : 4;
    tensor->memory.reset(kbest::XMemAlloc(devID, (tensor->unitNum + 1) * itemBytes),
                         [devID](void* memory) { kbest::XMemFree(devID, memory); });
    tensor->data = static_cast<char*>(tensor->memory.get()) + itemBytes;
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
        sentence.resize(2 + random() % 7);
        for (int& word : sentence) word = static_cast<int>(3 + random() % 10);
    }
    return sentences;
}

// The length at which the toolkit ends each translation of a batch.
int LimitOf(const std::vector<Words>& batch, const nmt::TranslationConfig& flags) {
    const auto longest = static_cast<float>(std::ranges::max(batch, {}, &Words::size).size());
    return std::min(static_cast<int>(longest * flags.maxLenAlpha), flags.maxLen);
}

std::vector<Translation> Translate(nmt::NMTModel& model, const std::vector<Words>& sentences) {
    nts::XTensor input = {};
    nts::XTensor padding = {};
    nts::XTensor score = {};
    nmt::MakeBatch(sentences, *model.config, input, padding);
    std::vector<nts::IntList> lists(sentences.size());
    std::vector<nts::IntList*> outputs(lists.size());
    std::ranges::transform(lists, outputs.begin(), [](nts::IntList& list) { return &list; });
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

// Of the best `beams` continuations, those that end become translations, and the best `beams` others go on.
Translation SearchPlainly(const nmt::NMTModel& model, const Words& source, int limit) {
    const auto& settings = model.config->translation;
    std::vector<Translation> live = {{{}, 0}};
    Translation best;
    for (int length = 1; length <= limit; ++length) {
        std::vector<Translation> all;
        for (const Translation& beam : live) {
            const std::vector<double> scores = nmt::LogProbsOf(model, source, beam.words);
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
        const std::vector<double> scores = nmt::LogProbsOf(model, source, words);
        const int word = static_cast<int>(std::ranges::max_element(scores) - scores.begin());
        if (word == model.config->model.eos) break;
        words.push_back(word);
    }
    return words;
}

// Forms that together have all that the toolkit's flags can ask for.
std::map<std::string, nmt::ModelConfig> Forms() {
    return {
        {"pre-norm", {}},
        {"post-norm",
         {.decLayerNum = 3,
          .encPreLN = false,
          .decPreLN = false,
          .encFinalNorm = false,
          .decFinalNorm = false}},
        {"other heads, a norm placed each way, and other ids",
         {.encSelfAttHeadNum = 2, .decSelfAttHeadNum = 1, .pad = 0, .sos = 7, .eos = 4, .encPreLN = false}},
        {"L1", {.decPreLN = false, .encoderL1Norm = true, .decoderL1Norm = true}},
        {"L1 in the encoder alone", {.encoderL1Norm = true}},
        {"relative positions", {.decSelfAttHeadNum = 2, .maxRelativeLength = 3}},
        {"relative positions with post-norm, and L1 in the decoder alone",
         {.maxRelativeLength = 2, .encPreLN = false, .decPreLN = false, .decoderL1Norm = true}},
        {"DLCL", {.useEncHistory = true, .useDecHistory = true}},
        {"DLCL with post-norm",
         {.encPreLN = false, .decPreLN = false, .useEncHistory = true, .useDecHistory = true}},
        {"no feed-forward block",
         {.decFFNHiddenDim = -1, .encoderL1Norm = true, .decoderL1Norm = true, .useEncHistory = true}},
        {"shared embeddings",
         {.srcVocabSize = 13, .decPreLN = false, .shareEncDecEmb = true, .shareDecInputOutputEmb = true}},
    };
}

class SearchAdapterTest : public DeviceTest {
protected:
    SearchAdapterTest() { config.common.devID = devID; }
    void TearDown() override { SetComputeType(""); }

    static void SetComputeType(const char* name) {
        setenv("KBEST_NIUTRANS_COMPUTE_TYPE", name, 1);  // NOLINT(concurrency-mt-unsafe)
    }

    // What the flags ask for, from the same weights in float32 on the host.
    std::vector<Translation> TranslatePlainly(const std::vector<Words>& batch) const {
        nmt::NMTConfig onHost{config.model, {}, config.translation};
        const nmt::NMTModel model(onHost);
        const int limit = LimitOf(batch, config.translation);
        std::vector<Translation> translations;
        translations.reserve(batch.size());
        for (const Words& source : batch) {
            translations.push_back(config.translation.beamSize == 1
                                       ? Translation{TakeLikeliestWords(model, source, limit), 0}
                                       : SearchPlainly(model, source, limit));
        }
        return translations;
    }

    std::vector<Translation> TranslateAfresh(const std::vector<Words>& batch) {
        nmt::NMTModel model(config);
        return Translate(model, batch);
    }

    // Returns how many of the translations differ from each other.
    std::size_t ExpectPlainResults(const std::vector<Words>& batch) {
        const std::vector<Translation> found = TranslateAfresh(batch);
        const std::vector<Translation> expected = TranslatePlainly(batch);
        std::set<Words> distinct;
        for (std::size_t i = 0; i < batch.size(); ++i) {
            EXPECT_EQ(found[i].words, expected[i].words) << "sentence " << i;
            EXPECT_NEAR(found[i].score, expected[i].score, 2e-4) << "sentence " << i;
            distinct.insert(found[i].words);
        }
        return distinct.size();
    }

    // Runs the toolkit's program on this text, and returns what it writes.
    std::string TranslateText(nmt::NMTModel& model, const std::string& text) {
        config.translation.inputFN = folder.Write("input", text);
        testing::internal::CaptureStdout();
        testing::internal::CaptureStderr();
        const std::string error = ErrorOf<std::runtime_error>([&] {
            nmt::Translator translator;
            translator.Init(config, model);
            translator.Translate();
        });
        log = testing::internal::GetCapturedStderr() + error;
        return testing::internal::GetCapturedStdout();
    }

    void Poison(const nts::XTensor& weight, int item) const {
        const float nan = NAN;
        nts::XMemCopy(static_cast<float*>(weight.data) + item, devID, &nan, -1, sizeof(nan));
    }

    nmt::NMTConfig config;
    TempFolder folder;
    std::string log;  // of the last TranslateText, with its error
};
KBEST_TEST_ON_ALL_DEVICES(SearchAdapterTest);

std::string LineOf(const Words& words) {
    std::string line;
    for (const int word : words) line += std::to_string(word) + ' ';
    return line + '\n';
}

TEST_P(SearchAdapterTest, FindsWhatAPlainSearchFindsInEveryForm) {
    for (const auto& [name, form] : Forms()) {
        for (const int beams : {1, 3}) {
            SCOPED_TRACE(testing::Message() << name << ", " << beams << " beams");
            config.model = form;
            config.translation = {.beamSize = beams, .lenAlpha = 1.5F};
            const std::size_t distinct = ExpectPlainResults(RandomSentences(8));
            EXPECT_TRUE(beams > 1 || distinct > 1) << "greedy search has no scores, so its words must vary";
        }
    }
}

TEST_P(SearchAdapterTest, FollowsTheToolkitsFlags) {
    for (const int beams : {1, 4}) {
        config.translation = {.beamSize = beams, .maxLen = 4, .lenAlpha = 3, .maxLenAlpha = 2};
        ExpectPlainResults(RandomSentences(9));
        config.translation = {.beamSize = beams, .maxLen = 200, .lenAlpha = 0, .maxLenAlpha = 0.5F};
        ExpectPlainResults({{3, 4, 5, 6, 7, 8, 9}});
        config.translation.maxLen = 0;
        EXPECT_ERROR(std::runtime_error, TranslateAfresh({{3, 4}}), "-maxlen is 0");
    }
}

TEST_P(SearchAdapterTest, ReadsFloat16WeightsExactly) {
    config.model = Forms().at("no feed-forward block");
    config.common.useFP16 = true;
    config.translation.beamSize = 2;
    if (devID >= 0) SetComputeType("float32");
    ExpectPlainResults(RandomSentences(4));
}

TEST_P(SearchAdapterTest, StaysCloseInANarrowType) {
    const std::vector<Words> batch = RandomSentences(8);
    config.translation = {.beamSize = 2, .maxLen = 3};
    config.common.useFP16 = devID >= 0;
    if (devID < 0) SetComputeType("int8");
    for (const auto& [name, form] : Forms()) {
        config.model = form;
        const std::vector<Translation> found = TranslateAfresh(batch);
        const std::vector<Translation> expected = TranslatePlainly(batch);
        int close = 0;
        double largestError = 0;
        for (std::size_t i = 0; i < batch.size(); ++i) {
            if (found[i].words != expected[i].words) continue;
            const double error = std::abs(found[i].score - expected[i].score);
            close += error < (devID < 0 ? 0.2 : 0.05) ? 1 : 0;
            largestError = std::max(largestError, error);
        }
        EXPECT_GE(close, 6) << name;
        EXPECT_GT(largestError, 5e-5) << name << " ran in float32";
    }
}

// The toolkit's default flags, but for the beams. Its own layers abort here in some versions.
TEST_P(SearchAdapterTest, TranslatesAFileInOrderWithEachBatchsLimit) {
    // The loader adds a sixth line of one word. The batches are lines 4 and 1, lines 5 and 3, and that one.
    config.common.sBatchSize = 2;
    for (const int beams : {1, 4}) {
        config.translation = {.beamSize = beams};
        const std::vector<Translation> first = TranslatePlainly({{9, 8, 7, 6, 5, 4, 3, 2}, {5, 6, 7, 8, 2}});
        const std::vector<Translation> second = TranslatePlainly({{4, 11, 2}, {12, 2}});
        const std::string expected = LineOf(first[1].words) + "\n" + LineOf(second[1].words) +
                                     LineOf(first[0].words) + LineOf(second[0].words);
        const std::string text = "5 6 7 8\n\n12\n9 8 7 6 5 4 3\n4 11\n";
        nmt::NMTModel model(config);
        EXPECT_EQ(TranslateText(model, text), expected);
        EXPECT_THAT(log, testing::EndsWith("\n5/5\nno error"));

        config.translation.outputFN = folder.Path("output");
        EXPECT_EQ(TranslateText(model, text), "");
        EXPECT_EQ(ReadFile(folder.Path("output")), expected);
    }
}

TEST_P(SearchAdapterTest, TranslatesFilesOfAnySize) {
    config.translation.maxLen = 2;
    nmt::NMTModel model(config);
    EXPECT_EQ(TranslateText(model, ""), "");
    EXPECT_EQ(TranslateText(model, "\n"), "\n");
    const std::vector<Translation> pair = TranslatePlainly({{5, 2}, {9, 2}});
    std::string text;
    std::string expected;
    for (int i = 0; i < 4201; ++i) {
        text += i % 3 == 0 ? "5\n" : "9\n";
        expected += LineOf(pair[i % 3 == 0 ? 0 : 1].words);
    }
    EXPECT_TRUE(TranslateText(model, text) == expected);
    EXPECT_THAT(log, testing::EndsWith("\n4096/4201\n4201/4201\nno error"));
}

TEST_P(SearchAdapterTest, LogsASentenceWithNaNsAndTranslatesTheOthers) {
    for (const int beams : {1, 4}) {
        config.translation.beamSize = beams;
        nmt::NMTModel model(config);
        Poison(*model.encoder->embedder.w, 20 * config.model.encEmbDim);
        EXPECT_EQ(TranslateText(model, "3 4\n20 4 5 6\n"),
                  LineOf(TranslatePlainly({{3, 4, 2}, {3, 4, 5, 6, 2}})[0].words) + "\n");
        EXPECT_THAT(log, testing::HasSubstr("sentence 2 has no translation, since its logits hold a NaN"));
        EXPECT_THAT(log, testing::Not(testing::HasSubstr("sentence 1")));
    }
}

TEST_P(SearchAdapterTest, LogsOneNaNAmongTheOutputWeights) {
    for (const char* type : {"float32", devID < 0 ? "int8" : "float16"}) {
        for (const int beams : {1, 4}) {
            SCOPED_TRACE(testing::Message() << type << ", " << beams << " beams");
            SetComputeType(type);
            config.translation.beamSize = beams;
            nmt::NMTModel model(config);
            Poison(*model.outputLayer->w, 100);
            EXPECT_EQ(TranslateText(model, "3 4 5\n"), "\n");
            EXPECT_THAT(log,
                        testing::HasSubstr("sentence 1 has no translation, since its logits hold a NaN"));
        }
    }
}

TEST_P(SearchAdapterTest, RefusesWhatItCannotRun) {
    const auto expectRefusal = [&](const nmt::ModelConfig& form, const char* message) {
        config.model = form;
        nmt::NMTModel model(config);
        EXPECT_EQ(TranslateText(model, "3 4 5 6 7\n"), "");
        EXPECT_THAT(log, testing::HasSubstr(message));
    };
    expectRefusal({.decoderOnly = true}, "-decoderonly is set");
    expectRefusal({.encEmbDim = 8}, "the encoder's width is 8 but must be the decoder's, 16");
    expectRefusal({.decFFNHiddenDim = -1, .decPreLN = false}, "must have a feed-forward block");
    expectRefusal({.maxTgtLen = 5}, "the source has 6 tokens but the model has positions for 5");
    config.translation.outputFN = folder.Path("absent/output");
    expectRefusal({}, "cannot write the translations to");
    config.translation = {.beamSize = 0};
    expectRefusal({}, "beams is 0");
    SetComputeType(devID < 0 ? "float16" : "int8");
    expectRefusal({}, "but must be float32, bfloat16 or");

    nts::XTensor none = {};
    nmt::NMTModel model(config);
    EXPECT_ERROR(std::runtime_error, nmt::GreedySearch().Search(&model, none, none, nullptr), "Init");
}

}  // namespace
}  // namespace kbest::test::search_adapter_test
