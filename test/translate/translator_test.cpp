// Translator's calls, from the folder to the result.
#include <kbest/device_label.h>

#include "support/devices.h"
#include "support/errors.h"
#include "translate/tiny_folder.h"

namespace kbest::test::calls {

using testing::ElementsAre;

const std::vector<Phrase> kSources = {{4, 9, 2}, {30, 7, 7, 15, 21, 8, 2}, {2}};

Phrase Best(const Generated& result) { return result.hypotheses.at(0).words; }

class TranslatorTest : public DeviceTest {
protected:
    Translator Open(const std::string& type = "float32") const {
        folder.Save();
        return folder.Open({.device = DeviceLabel(devID), .computeType = type});
    }

    TinyFolder folder{"mbart"};
};
KBEST_TEST_ON_ALL_DEVICES(TranslatorTest);

TEST_P(TranslatorTest, ItsHypothesesScoreAsItSays) {
    const Translator translator = Open();
    const std::vector<Generated> results = translator.TranslateTokens(kSources, {.nBest = 3, .maxLength = 9});
    for (std::size_t i = 0; i < kSources.size(); ++i) {
        ASSERT_EQ(results[i].hypotheses.size(), 3);
        for (const Hypothesis& found : results[i].hypotheses) {
            const Hypothesis scored =
                translator.ScoreTokens({kSources[i]}, {found.words})[0].hypotheses.at(0);
            EXPECT_NEAR(scored.score, found.score, 1e-4);
            EXPECT_NEAR(found.score * found.words.size(), found.logProb, 1e-4);
        }
    }
}

TEST_P(TranslatorTest, ThePositionsEndATranslationThatNothingElseDoes) {
    folder.settings["suppress_tokens"] = {TinyFolder::kEnd};
    EXPECT_EQ(Best(Open().TranslateTokens(kSources)[0]).size(), TinyFolder::kPositions);
}

TEST_P(TranslatorTest, AMinimumAboveTheMaximumLeavesOnlyAForcedEnd) {
    folder.tensors["final_logits_bias"].items[TinyFolder::kEnd] = 64;
    folder.tensors["final_logits_bias"].items[8] = 32;
    folder.settings.update({{"min_length", 56}, {"forced_bos_token_id", 0}});
    EXPECT_THAT(Best(Open().TranslateTokens(kSources, {.maxLength = 3})[0]), ElementsAre(0, 8, 8));
    folder.settings["forced_eos_token_id"] = TinyFolder::kEnd;
    EXPECT_THAT(Best(Open().TranslateTokens(kSources, {.maxLength = 3})[0]), ElementsAre(0, 8, 2));
    EXPECT_THAT(Best(Open().TranslateTokens(kSources, {.maxLength = 1})[0]), ElementsAre(2));
}

TEST_P(TranslatorTest, EachSentenceHasItsOwnRules) {
    folder.tensors["final_logits_bias"].items[8] = 64;
    folder.tensors["final_logits_bias"].items[9] = 32;
    const auto results = Open().TranslateTokens(kSources, {.prefixes = {{5}, {}, {}},
                                                           .maxLengths = {2, 3, 2},
                                                           .requiredPhrases = {{}, {}, {{{20, 21}}}},
                                                           .bannedWords = {{}, {8}, {}}});
    EXPECT_THAT(Best(results[0]), ElementsAre(5, 8));
    EXPECT_THAT(Best(results[1]), ElementsAre(9, 9, 9));
    EXPECT_THAT(Best(results[2]), ElementsAre(20, 21));
}

TEST_P(TranslatorTest, ASentenceDrawsAsItWouldAloneWithItsSeed) {
    const Translator translator = Open();
    TranslateOptions options{.maxLength = 12, .minLength = 12, .sample = true, .seed = 40};
    const auto results = translator.TranslateTokens({kSources[0], kSources[0]}, options);
    EXPECT_NE(Best(results[0]), Best(results[1]));
    options.seed = 41;
    EXPECT_EQ(Best(translator.SubmitTokens(kSources[0], options).Get()), Best(results[1]));
}

TEST_P(TranslatorTest, AJobStreamsItsBestHypothesis) {
    const Translator translator = Open();
    const Job job = translator.SubmitTokens(kSources[1], {.minLength = 10});
    Phrase streamed;
    for (Phrase more; !(more = job.SettledWords(streamed.size())).empty();)
        streamed.insert(streamed.end(), more.begin(), more.end());
    EXPECT_EQ(streamed, Best(job.Get()));
    EXPECT_EQ(streamed, Best(translator.TranslateTokens({kSources[1]}, {.minLength = 10})[0]));
}

TEST_P(TranslatorTest, EachComputeTypeScoresCloseToFloat32) {
    const auto score = [&](const std::string& type) {
        const Translator translator = Open(type);
        EXPECT_EQ(translator.ComputeType(), type);
        return translator.ScoreTokens({kSources[1]}, {kSources[1]})[0].hypotheses.at(0).score;
    };
    for (const char* type : {"bfloat16", devID < 0 ? "int8" : "float16"})
        EXPECT_NEAR(score(type), score("float32"), 0.05) << type;
}

TEST(TranslatorFolder, ItsConfigHasTheSettingsOnlyIfNoOtherFileDoes) {
    TinyFolder folder;
    folder.config.update({{"bos_token_id", 0}, {"forced_bos_token_id", 11}, {"max_length", 2}});
    EXPECT_NE(Best(folder.SaveAndOpen().TranslateTokens(kSources)[0]), Phrase{11});
    folder.settings = nullptr;
    EXPECT_EQ(Best(folder.SaveAndOpen().TranslateTokens(kSources)[0]), Phrase{11});
    folder.config["num_beam_groups"] = 2;
    EXPECT_REFUSED(folder.SaveAndOpen(), "config.json, \"num_beam_groups\" is 2");
    folder.config.erase("bos_token_id");
    EXPECT_ERROR(IOError, folder.SaveAndOpen(), "\"decoder_start_token_id\" is missing");
}

TEST(TranslatorErrors, NameTheOption) {
    const TinyFolder folder;
    EXPECT_REFUSED(folder.Open({.device = "gpu"}), "device is \"gpu\" but must be auto, cpu, cuda or cuda:N");
    EXPECT_REFUSED(folder.Open({.device = "cuda:99"}), "99");
    EXPECT_REFUSED(folder.Open({.computeType = "int4"}), "computeType is \"int4\"");
    EXPECT_REFUSED(folder.Open({.device = "cpu", .computeType = "float16"}), "float16");
    EXPECT_REFUSED(folder.Open({.limits = {.maxBatchRows = -1}}), "Translator: maxBatchRows is -1");
    EXPECT_EQ(folder.Open({.computeType = "int8"}).Device(), "cpu");
    EXPECT_EQ(folder.Open({}).Device(), HasGpu() ? "cuda:0" : "cpu");

    const Translator translator = folder.Open();
    EXPECT_REFUSED((void)translator.TranslateTokens(kSources, {.topP = 0.5F}),
                   "topP is set but only sampling");
    EXPECT_REFUSED((void)translator.TranslateTokens(kSources, {.beams = 2, .sample = true}), "beams is 2");
}

TEST(TranslatorErrors, NameTheSentence) {
    const Translator translator = TinyFolder().Open();
    const auto translate = [&](const Phrase& second, const TranslateOptions& options = {}) {
        return translator.TranslateTokens({kSources[0], second}, options);
    };
    EXPECT_REFUSED(translate({4, 37}), "Translator: sentence 1: the source holds 37");
    EXPECT_REFUSED(translate(Phrase(25, 4)), "Translator: sentence 1: the source has 25 tokens");
    EXPECT_REFUSED(translate({4}, {.prefixes = {{}, {37}}}), "Translator: sentence 1: prefix");
    EXPECT_REFUSED(translate({4}, {.maxLengths = {5, 0}}), "Translator: sentence 1: maxLength is 0");
    EXPECT_REFUSED(translate({4}, {.minLengths = {5}}), "each of the 2 sentences: sentence 1 has none");
    EXPECT_REFUSED((void)translator.ScoreTokens({{4}, {4}}, {{2}, {}}), "sentence 1: the target is empty");
    EXPECT_REFUSED((void)translator.ScoreTokens({{4}}, {{2}, {2}}), "targets has 2 entries");
    EXPECT_TRUE(translator.TranslateTokens({}).empty());
}

}  // namespace kbest::test::calls
