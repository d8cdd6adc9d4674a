// BeamSearch's glossaries, bans, shortlists and the caller's part in a step, beyond the variants that
// beam_search_test.cpp checks against the plain searches.
#include <numeric>
#include <random>

#include "support/bad_data.h"
#include "support/devices.h"
#include "support/search_decoder.h"

namespace kbest::test::searching::rules_test {

using BeamSearchRulesTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(BeamSearchRulesTest);

std::vector<Phrase> RandomPhrases(std::size_t count, std::uint64_t longest, int vocabulary,
                                  std::mt19937_64& random) {
    std::vector<Phrase> phrases(count);
    for (Phrase& phrase : phrases) {
        phrase.resize(1 + random() % longest);
        for (std::int64_t& word : phrase) word = static_cast<std::int64_t>(1 + random() % (vocabulary - 1));
    }
    return phrases;
}

TEST_P(BeamSearchRulesTest, ABannedSequenceLeavesTheNextBest) {
    Case c{1, 3, ByStep({{.1F, .6F, .3F}, {.1F, .2F, .7F}}), {.beams = 2, .maxLength = 2}};
    c.options.bannedSequences = {{1, 2}};
    const Hypothesis best = Decoder(c, devID).Run().at(0).at(0);
    EXPECT_EQ(best.words, (Words{2, 2}));
    EXPECT_NEAR(std::exp(best.logProb), .21, 1e-6);
}

TEST_P(BeamSearchRulesTest, TheStartWordNeedNotBeInTheVocabulary) {
    Decoder decoder({1,
                     2,
                     ByStep({{.9F, .1F}}),
                     {.beams = 2, .maxLength = 2, .startWord = 58100, .noRepeatNgramSize = 1}},
                    devID);
    EXPECT_EQ(IntegersOf(decoder.search.Words()), Words(2, 58100));
    EXPECT_EQ(decoder.Run().at(0).at(0).words, (Words{0, 1}));
}

TEST_P(BeamSearchRulesTest, FindsMoreTermsThanBeams) {
    std::mt19937_64 random(1);
    for (const int beams : {1, 2, 5}) {
        for (const int vocabulary : {9, 2500}) {
            Case c{4,
                   vocabulary,
                   RandomModel(vocabulary, beams),
                   {.beams = beams, .nBest = 2, .maxLength = 30, .endWords = {0}}};
            for (int sentence = 0; sentence < c.sentences; ++sentence) {
                std::vector<Term>& terms = c.batch.requiredPhrases.emplace_back();
                for (int term = 0; term < 7; ++term)
                    terms.push_back(RandomPhrases(1 + term % 3, 3, vocabulary, random));
            }
            const Results results = Decoder(c, devID).Run();
            for (int sentence = 0; sentence < c.sentences; ++sentence) {
                ASSERT_FALSE(results[sentence].empty()) << beams << " beams, " << vocabulary << " words";
                for (const Hypothesis& one : results[sentence])
                    EXPECT_TRUE(Reference(c, sentence).HoldsEveryTerm(one.words));
            }
            if (vocabulary < 100) {
                EXPECT_GT(ExpectMatchesPlainBeam(c, results), 1);
            }
        }
    }
}

TEST_P(BeamSearchRulesTest, ABrokenPhraseFallsBackToItsLongestStart) {
    // The prefix leaves room for the last word only, so 1 1 1 must count as the phrase's 1 1.
    const Case c{1,
                 4,
                 ByStep({{.1F, .1F, .01F, .79F}}),
                 {.beams = 1, .maxLength = 4},
                 {.prefixes = {{1, 1, 1}}, .requiredPhrases = {{{{1, 1, 2}}}}}};
    EXPECT_EQ(Decoder(c, devID).Run().at(0).at(0).words, (Words{1, 1, 1, 2}));
}

// The model likes to end, likes 3 4 8, and dislikes the longer alternative, 5 6 7 9.
Case TwoAlternatives(int beams) {
    return {1,
            10,
            ByStep({{.3F, .11F, .12F, .25F, .13F, .001F, .001F, .001F, .086F, .001F}}),
            {.beams = beams, .maxLength = 20, .endWords = {0}},
            {.requiredPhrases = {{{{3, 4, 8}, {5, 6, 7, 9}}}}}};
}

TEST_P(BeamSearchRulesTest, AWordThatIsNeverPossibleActsOnATermAsABanDoes) {
    for (const int beams : {1, 4}) {
        for (const int word : {3, 4, 8}) {
            Numbers numbers(10, 0);
            numbers[word] = kNever;
            const XTensor bias = TensorOf({10}, numbers, devID, X_FLOAT16);
            const XTensor ownBias = TensorOf({1, 10}, numbers, devID, X_FLOAT);
            std::vector<Case> cases(6, TwoAlternatives(beams));
            cases[0].options.bannedWords = {word};
            cases[1].options.logitBias = &bias;
            cases[2].batch.logitBias = &ownBias;
            cases[3].allows = [word](const Words&, int other) { return other != word; };
            cases[4].model = [word, model = cases[4].model](int sentence, const Words& words) {
                std::vector<float> logits = model(sentence, words);
                logits[word] = -kInf;
                return logits;
            };
            for (std::size_t i = 0; i < cases.size(); ++i) {
                Decoder decoder(cases[i], devID);
                if (i == 5)
                    decoder.search.Admit(
                        0, {.requiredPhrases = cases[i].batch.requiredPhrases[0], .logitBias = &bias});
                EXPECT_EQ(decoder.Run().at(0).at(0).words, (Words{5, 6, 7, 9, 0}))
                    << beams << " beams, word " << word << ", case " << i;
            }
        }
    }
}

TEST_P(BeamSearchRulesTest, AnAlternativeThatFailsOnTheWayGivesWay) {
    for (const int beams : {1, 4}) {
        std::vector<Case> cases(4, TwoAlternatives(beams));
        cases[0].allows = [](const Words& words, int word) {
            return word != 8 || words.empty() || words.back() != 4;
        };
        cases[1].allows = [](const Words& words, int word) { return word != 4 || words.empty(); };
        // At first it is the other alternative that looks impossible.
        cases[2].allows = [](const Words& words, int word) { return word != (words.empty() ? 7 : 4); };
        cases[3].options.bannedWords = {4};
        cases[3].batch.prefixes = {{4}};
        for (const Case& c : cases) {
            const Results results = Decoder(c, devID).Run();
            EXPECT_TRUE(Reference(c, 0).HoldsEveryTerm(results.at(0).at(0).words));
        }
    }
}

TEST_P(BeamSearchRulesTest, AnAlternativeOutsideTheShortlistGivesWay) {
    Case c = TwoAlternatives(2);
    c.options.shortlist = {0, 1, 2, 3, 40, 5, 6, 7, 8, 9};
    BeamSearch search(1, 10, devID, c.options, c.batch);
    const XTensor row = TensorOf({10}, c.model(0, {}), devID);
    while (!search.IsDone()) search.Step(WrapStrided(row.data, {2, 10}, {0, 1}, row.dataType, devID));
    EXPECT_EQ(search.Take(0).at(0).words, (Words{5, 6, 7, 9, 0}));
}

TEST_P(BeamSearchRulesTest, TakesTermsWithManyEndWordsOrManyAlternatives) {
    std::mt19937_64 random(2);
    for (const Words& endWords : {Words{0}, Words{0, 30, 31, 32, 33, 34, 35, 36, 37}}) {
        Case c{6, 40, RandomModel(40, 3), {.beams = 4, .nBest = 3, .maxLength = 7, .endWords = endWords}};
        for (int sentence = 0; sentence < c.sentences; ++sentence)
            c.batch.requiredPhrases.push_back(
                {{{7, 8}}, RandomPhrases(sentence % 2 == 0 ? 2 : 200, 4, 30, random)});
        EXPECT_GT(ExpectMatchesPlainBeam(c, Decoder(c, devID).Run()), 1);
    }
}

TEST_P(BeamSearchRulesTest, TakesManyBannedSequences) {
    std::mt19937_64 random(3);
    const auto longer = [&](std::size_t count) {
        std::vector<Phrase> phrases = RandomPhrases(count, 3, 40, random);
        for (Phrase& phrase : phrases) phrase.push_back(static_cast<std::int64_t>(random() % 40));
        return phrases;
    };
    const Case c{3,
                 40,
                 RandomModel(40, 4),
                 {.nBest = 4, .maxLength = 9, .endWords = {0}, .bannedSequences = longer(1500)},
                 {.bannedSequences = {longer(2000), {}, longer(3)}}};
    EXPECT_GT(ExpectMatchesPlainBeam(c, Decoder(c, devID).Run()), 1);
}

TEST_P(BeamSearchRulesTest, ARewardStillLetsItStopEarly) {
    Decoder decoder(
        {1, 3, ByStep({{.9F, .05F, .05F}}), {.maxLength = 200, .endWords = {0}, .wordReward = 0.001F}},
        devID);
    EXPECT_EQ(decoder.Run().at(0).at(0).words, Words{0});
    EXPECT_EQ(IntegersOf(decoder.search.StepCounts()), Words{1});
}

TEST_P(BeamSearchRulesTest, AShortlistRenamesTheWords) {
    Case plain = BusyCase(2);
    plain.options.bannedSequences = {{3, 4}};
    plain.batch = {.prefixes = {{2}, {}},
                   .prompts = {{}, {6, 7}},
                   .requiredPhrases = {{{{9, 1}}}, {}},
                   .bannedWords = {{}, {8}}};
    Results expected = Decoder(plain, devID).Run();

    const auto rename = [](Words& words) {
        for (std::int64_t& word : words) word = 5000 - 7 * word;
    };
    BeamSearchOptions options = plain.options;
    BeamSearchBatch batch = plain.batch;
    options.shortlist.resize(plain.vocabulary);
    std::iota(options.shortlist.begin(), options.shortlist.end(), 0);
    for (Words* words :
         {&options.shortlist, &options.endWords, &options.bannedSequences[0], &batch.prefixes[0],
          &batch.prompts[1], &batch.requiredPhrases[0][0][0], &batch.bannedWords[1]})
        rename(*words);
    options.padWord = options.shortlist[options.padWord];
    options.bannedWords = {123};  // not in the shortlist, and so of no effect
    BeamSearch search(2, plain.vocabulary, devID, options, batch);

    Decoder follower(plain, devID);
    while (!follower.search.IsDone()) {
        follower.Step();
        search.Step(follower.logits);
        Words words = IntegersOf(follower.search.Words());
        rename(words);
        ASSERT_EQ(IntegersOf(search.Words()), words);
    }
    for (std::vector<Hypothesis>& found : expected) {
        for (Hypothesis& one : found) rename(one.words);
    }
    ExpectSame(search.Results(), expected);
    EXPECT_TRUE(search.Take(0).at(0).hasEndWord == expected[0][0].hasEndWord);
    ExpectRejected([&] { search.Admit(0, {.requiredPhrases = {{{123}}}}); },
                   "requiredPhrases[0][0] holds 123, which is not in the shortlist");
}

TEST_P(BeamSearchRulesTest, AnAdditionAboveItsLimitKillsItsBeamOnly) {
    for (const float bad : {1.5F, kNan}) {
        BeamSearch search(2, 3, devID, {.beams = 1, .maxLength = 1, .maxAddition = 1});
        const XTensor logits = TensorOf({2, 3}, Numbers(6, 0), devID);
        const XTensor additions = TensorOf({2}, Numbers{1, bad}, devID, X_DOUBLE);
        const auto step = [&] {
            search.Step(logits, {.additions = &additions});
            std::ignore = search.IsDone();
        };
        EXPECT_EQ(FaultThrownBy(step), (Fault{"BeamSearch", "additions", kFaultSetting, 1}));
        EXPECT_NEAR(search.Take(0).at(0).logProb, 1 - std::log(3), 1e-6);
        EXPECT_TRUE(search.Take(1).empty());
    }
}

TEST_P(BeamSearchRulesTest, ABadTermOrMaskChangesNothing) {
    const Case c = BusyCase(2);
    Decoder decoder(c, devID);
    decoder.Step();
    BeamSearch& search = decoder.search;
    const std::pair<BeamSearchBatch, const char*> batches[] = {
        {{.requiredPhrases = {{}}}, "requiredPhrases has 1 entries but must have none or 2"},
        {{.requiredPhrases = {{}, {{{1}}, Term{}}}}, "requiredPhrases[1][1] has 0 alternatives"},
        {{.requiredPhrases = {{{{1}, Phrase{}}}, {}}}, "requiredPhrases[0][0][1] has 0 words"},
        {{.requiredPhrases = {{{{1, 11}}}, {}}},
         "requiredPhrases[0][0][0] holds 11 but a word must be in [0, 10]"},
        {{.bannedSequences = {{}, {{1, -1}}}}, "bannedSequences[1][0] holds -1"}};
    for (const auto& bad : batches) ExpectRejected([&] { search.Reset(bad.first); }, bad.second);

    const auto expectBadStep = [&](const XTensor* BeamSearchStep::*part, const Shape& shape,
                                   TENSOR_DATA_TYPE type, const char* message) {
        const XTensor tensor = MakeTensor(shape, type, devID);
        BeamSearchStep step;
        step.*part = &tensor;
        EXPECT_REFUSED(search.Step(decoder.logits, step), message);
    };
    expectBadStep(&BeamSearchStep::allowedWords, {2, 3, 0}, X_INT, "allowedWords");
    expectBadStep(&BeamSearchStep::allowedWords, {2, 2, 1}, X_INT, "allowedWords has shape [2, 2, 1]");
    expectBadStep(&BeamSearchStep::allowedWords, {2, 3, 11}, X_BOOL, "allowedWords is bool");
    expectBadStep(&BeamSearchStep::additions, {2}, X_FLOAT,
                  "additions has shape [2] but must have [2, 3] or [6]");
    expectBadStep(&BeamSearchStep::ended, {6}, X_FLOAT, "ended is float32");
    expectBadStep(&BeamSearchStep::slots, {1}, X_INT,
                  "the logits tensor has shape [2, 3, 11] but must have [1, 3, 11]");
    ExpectSame(decoder.Run(), Decoder(c, devID).Run());
}

}  // namespace kbest::test::searching::rules_test
