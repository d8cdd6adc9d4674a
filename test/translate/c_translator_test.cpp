#include <kbest/c_translator.h>

#include <cmath>
#include <memory>

#include "support/c_results.h"
#include "translate/tiny_folder.h"

namespace kbest::test::c_translator {

const std::vector<Phrase> kSentences = {{4, 9, 2}, {30, 7, 7, 15, 21, 8, 2}};

class CTranslatorTest : public testing::Test {
protected:
    void SetUp() override {
        kbest_translator_options given = KBEST_TRANSLATOR_OPTIONS_INIT;
        given.device = "cpu";
        ASSERT_TRUE(IsOk(kbest_translator_open(folder.Path().c_str(), &given, &translator)));
    }

    void TearDown() override {
        kbest_translations_destroy(results);
        kbest_job_destroy(job);
        kbest_translator_close(translator);
    }

    void ExpectTranslatesAs(const TranslateOptions& expected) {
        ASSERT_TRUE(IsOk(kbest_translator_translate(translator, sources, 2, &options, &results)));
        ExpectResults(results, folder.Open().TranslateTokens(kSentences, expected));
    }

    TinyFolder folder{"t5"};
    const kbest_words sources[2] = {WordsOf(kSentences[0]), WordsOf(kSentences[1])};
    kbest_translate_options options = KBEST_TRANSLATE_OPTIONS_INIT;
    kbest_translator* translator = nullptr;
    kbest_job* job = nullptr;
    const kbest_translations* results = nullptr;
};

TEST_F(CTranslatorTest, SearchesAsCppDoes) {
    EXPECT_STREQ(kbest_translator_device(translator), "cpu");
    EXPECT_STREQ(kbest_translator_compute_type(translator), "float32");
    ExpectTranslatesAs({});

    options.beams = 5;
    options.n_best = 3;
    options.max_length = 11;
    options.min_length = 6;
    options.no_repeat_ngram_size = 2;
    options.stop_rule = KBEST_STOP_LIST_FULL;
    options.repetition_penalty = 1.125F;
    options.has_length_exponent = 1;
    options.length_exponent = -1;
    const Phrase shortlist = {2, 5, 6, 7, 8, 20};
    options.shortlist = WordsOf(shortlist);
    ExpectTranslatesAs({5, 3, 11, 6, -1.0F, StopRule::ListFull, 1.125F, 2, shortlist});
}

TEST_F(CTranslatorTest, SamplesAsCppDoes) {
    options.sample = 1;
    options.seed = 7;
    options.temperature = 0.5F;
    options.top_k = 20;
    options.top_p = 0.875F;
    options.min_p = 0.25F;
    options.epsilon = 0.03125F;
    ExpectTranslatesAs({.sample = true,
                        .temperature = 0.5F,
                        .topK = 20,
                        .topP = 0.875F,
                        .minP = 0.25F,
                        .epsilon = 0.03125F,
                        .seed = 7});
}

TEST_F(CTranslatorTest, TakesEachSentencesRules) {
    const Phrase phrase = {20, 21};
    const Phrase best = folder.Open().TranslateTokens(kSentences)[1].hypotheses.at(0).words;
    const kbest_words prefixes[] = {WordsOf(phrase), {}};
    const kbest_words bans[] = {{}, {best.data(), 1}};
    const kbest_phrases sequences[] = {{}, {prefixes, 1}};
    const kbest_words alternative = {sources[0].items, 2};
    const kbest_phrases term = {&alternative, 1};
    const kbest_terms terms[] = {{&term, 1}, {}};
    const std::int64_t maxLengths[] = {9, 7};
    const std::int64_t minLengths[] = {0, 7};
    options.prefixes = prefixes;
    options.max_lengths = maxLengths;
    options.min_lengths = minLengths;
    options.required_phrases = terms;
    options.banned_words = bans;
    options.banned_sequences = sequences;
    TranslateOptions expected{.prefixes = {phrase, {}},
                              .maxLengths = {9, 7},
                              .minLengths = {0, 7},
                              .requiredPhrases = {{{{4, 9}}}, {}},
                              .bannedWords = {{}, {best[0]}},
                              .bannedSequences = {{}, {phrase}}};
    ExpectTranslatesAs(expected);
}

TEST_F(CTranslatorTest, ScoresAsCppDoes) {
    const kbest_words targets[] = {sources[1], sources[0]};
    ASSERT_TRUE(IsOk(kbest_translator_score(translator, sources, targets, 2, nullptr, &results)));
    ExpectResults(results, folder.Open().ScoreTokens(kSentences, {kSentences[1], kSentences[0]}));
}

TEST_F(CTranslatorTest, AJobStreamsAndOutlivesItsTranslator) {
    options.min_length = options.max_length = 40;
    ASSERT_TRUE(IsOk(kbest_translator_submit(translator, sources, &options, &job)));
    kbest_translator_close(std::exchange(translator, nullptr));

    Phrase streamed;
    std::int64_t words[3];
    for (std::size_t count = 1; count > 0; streamed.insert(streamed.end(), words, words + count))
        ASSERT_TRUE(IsOk(kbest_job_settled_words(job, streamed.size(), -1, words, 3, &count)));
    std::int32_t hasEnded = 0;
    ASSERT_TRUE(IsOk(kbest_job_wait(job, -1, &hasEnded)));
    EXPECT_EQ(hasEnded, 1);

    ASSERT_TRUE(IsOk(kbest_job_results(job, &results)));
    kbest_job_destroy(std::exchange(job, nullptr));
    const auto expected = folder.Open().TranslateTokens({kSentences[0]}, {.maxLength = 40, .minLength = 40});
    EXPECT_EQ(streamed, expected[0].hypotheses.at(0).words);
    ExpectResults(results, expected);
}

TEST_F(CTranslatorTest, AJobCanBeCancelled) {
    options.min_length = options.max_length = 100'000;  // which would take minutes
    ASSERT_TRUE(IsOk(kbest_translator_submit(translator, sources, &options, &job)));
    std::int32_t hasEnded = 1;
    ASSERT_TRUE(IsOk(kbest_job_wait(job, 0.001, &hasEnded)));
    EXPECT_EQ(hasEnded, 0);
    ExpectFailure(kbest_job_wait(job, NAN, &hasEnded), KBEST_INVALID_ARGUMENT, "seconds is nan");
    ASSERT_TRUE(IsOk(kbest_job_cancel(job)));
    ASSERT_TRUE(IsOk(kbest_job_results(job, &results)));
    ExpectResults(results, {{.hypotheses = {}, .isCancelled = true}});
}

TEST_F(CTranslatorTest, ANanCostsItsSentence) {
    folder.tensors["lm_head.weight"] = folder.tensors["decoder.embed_tokens.weight"] =
        folder.tensors["shared.weight"];
    folder.tensors["shared.weight"].items[30 * TinyFolder::kWidth] = NAN;
    folder.Save();
    kbest_translator_close(translator);
    SetUp();
    ASSERT_TRUE(IsOk(kbest_translator_translate(translator, sources, 2, nullptr, &results)));
    EXPECT_EQ(results->items[0].hypotheses.count, 1);
    EXPECT_EQ(results->items[1].hypotheses.count, 0);
    EXPECT_EQ(results->items[1].fault, KBEST_FAULT_SCORE);
}

TEST_F(CTranslatorTest, AFailureLeavesAMessageAndNull) {
    const auto expectInvalid = [](kbest_status status, const char* text) {
        ExpectFailure(status, KBEST_INVALID_ARGUMENT, text);
    };
    kbest_translator* other = translator;
    ExpectFailure(kbest_translator_open(folder.Path("gone").c_str(), nullptr, &other), KBEST_IO_ERROR,
                  "gone");
    EXPECT_EQ(other, nullptr);
    expectInvalid(kbest_translator_open(nullptr, nullptr, &other), "folder is NULL");
    kbest_translator_options given = KBEST_TRANSLATOR_OPTIONS_INIT;
    given.max_queued_requests = -2;
    expectInvalid(kbest_translator_open(folder.Path().c_str(), &given, &other), "maxQueuedRequests is -2");
    given.compute_type = "int4";
    expectInvalid(kbest_translator_open(folder.Path().c_str(), &given, &other), "int4");

    expectInvalid(kbest_translator_translate(nullptr, sources, 2, nullptr, &results), "translator is NULL");
    expectInvalid(kbest_translator_translate(translator, nullptr, 2, nullptr, &results), "2 items at NULL");
    expectInvalid(kbest_translator_score(translator, sources, nullptr, 2, nullptr, &results), "targets has");
    expectInvalid(kbest_job_cancel(nullptr), "job is NULL");
    options.beams = -2;
    expectInvalid(kbest_translator_submit(translator, sources, &options, &job), "beams is -2");
    options.beams = 2;
    options.stop_rule = 9;
    expectInvalid(kbest_translator_submit(translator, sources, &options, &job), "stopRule is 9");
    options.reserved = 1;
    ExpectFailure(kbest_translator_submit(translator, sources, &options, &job), KBEST_UNSUPPORTED,
                  "reserved");
    EXPECT_EQ(job, nullptr);
    EXPECT_EQ(results, nullptr);
}

}  // namespace kbest::test::c_translator
