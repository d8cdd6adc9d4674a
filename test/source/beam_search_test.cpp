#include <gtest/gtest.h>
#include <kbest/beam_search.h>
#include <kbest/error.h>
#include <kbest/graph.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_init.h>
#include <kbest/tensor_view.h>

#include <numeric>
#include <string>
#include <utility>

#include "support/bad_data.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/search_decoder.h"

namespace kbest::test::searching {
namespace {

// Calls `check` with every constraint under every length penalty, on three sentences.
void ForEachVariant(int vocabulary, const BeamSearchOptions& base,
                    const std::function<void(const Case&)>& check) {
    XTensor bias = MakeTensor({3, vocabulary});
    for (int i = 0; i < bias.unitNum; ++i) bias.Set(i % 5 == 3 ? -kInf : 0.7F * static_cast<float>(i % 3), i);
    const XTensor sharedBias = SelectView(bias, 0, 0);
    const auto prompt = [](Case& c) {
        c.options.maxPromptLength = 5;
        c.batch.prompts = {{1}, {}, {2, 1, 3, 2}};
    };
    const auto force = [](Case& c) {
        c.batch.prefixes = {{2, 2, 1}, {}, {3}};
        c.options.forcedLastWord = 0;
        c.options.bannedWords = {3};
    };
    const auto useLogProbs = [vocabulary](Case& c) {
        c.model = RandomModel(vocabulary, 7, true);
        c.options.isLogProbs = true;
    };
    const auto banSequences = [](Case& c) {
        c.options.bannedSequences = {{1, 2}, {3, 3, 0}};
        c.batch.bannedSequences = {{{1, 0}, {3}}, {}, {{3, 2, 1}, {2, 0}, {1, 3, 2, 3}}};
    };
    const auto sumOf = [](const Words& words) {
        return std::accumulate(words.begin(), words.end(), std::ssize(words));
    };
    const auto mask = [&](Case& c) {
        c.allows = [&](const Words& words, int word) { return (sumOf(words) + word) % 3 != 0; };
    };
    const auto add = [&](Case& c) {
        c.options.maxAddition = 2.5F;
        c.addition = [&](const Words& words) { return 2.5F - 1.25F * static_cast<float>(sumOf(words) % 4); };
    };
    const auto stop = [](Case& c) {
        c.ends = [](const Words& words) { return words.size() > 1 && words.back() == 2; };
    };
    const auto require = [](Case& c) {
        c.batch.requiredPhrases = {
            {{{1}}, {{2}}, {{3}}}, {{{1, 3}, {3, 2, 2}}, {{2}, {1, 1}}}, {{{3, 3}, {2, 0}}}};
    };
    const std::vector<std::pair<const char*, std::function<void(Case&)>>> constraints = {
        {"none", [](Case&) {}},
        {"no end word", [](Case& c) { c.options.endWords = {}; }},
        {"two end words",
         [](Case& c) {
             c.options.endWords = {2, 0, 2};
         }},
        {"minimum length", [](Case& c) { c.options.minLength = 3; }},
        {"maximum lengths",
         [](Case& c) {
             c.batch.maxLengths = {1, c.options.maxLength - 1, 0};
         }},
        {"banned words",
         [](Case& c) {
             c.options.bannedWords = {1, 1};
         }},
        {"forced words", force},
        {"end word in a prefix",
         [](Case& c) {
             c.batch.prefixes = {{1, 0, 2}, {0}, {}};
         }},
        {"free forced words", [&](Case& c) { force(c), c.options.scoreForcedWords = false; }},
        {"repetition penalty", [&](Case& c) { prompt(c), c.options.repetitionPenalty = 1.7F; }},
        {"repetition reward", [](Case& c) { c.options.repetitionPenalty = 0.4F; }},
        {"no word twice", [](Case& c) { c.options.noRepeatNgramSize = 1; }},
        {"no pair twice", [&](Case& c) { prompt(c), c.options.noRepeatNgramSize = 2; }},
        {"no triple twice", [&](Case& c) { prompt(c), c.options.noRepeatNgramSize = 3; }},
        {"bias", [&](Case& c) { c.options.logitBias = &bias; }},
        {"temperature", [&](Case& c) { c.options.logitBias = &sharedBias, c.options.temperature = 0.6F; }},
        {"log-probabilities", useLogProbs},
        {"rising scores", [&](Case& c) { useLogProbs(c), c.options.logitBias = &bias; }},
        {"minimum lengths",
         [](Case& c) {
             c.options.minLength = 2, c.batch.minLengths = {4, -1, 0};
         }},
        {"own banned words",
         [](Case& c) {
             c.options.bannedWords = {1}, c.batch.bannedWords = {{2}, {}, {0, 3}};
         }},
        {"banned sequences", [&](Case& c) { prompt(c), banSequences(c); }},
        {"own bias", [&](Case& c) { c.options.logitBias = &sharedBias, c.batch.logitBias = &bias; }},
        {"own rising bias", [&](Case& c) { useLogProbs(c), c.batch.logitBias = &bias; }},
        {"masks", mask},
        {"a reward", [](Case& c) { c.options.wordReward = 1.9F; }},
        {"a cost", [](Case& c) { c.options.wordReward = -0.5F; }},
        {"additions", add},
        {"unbounded additions", [&](Case& c) { add(c), c.options.maxAddition = kInf; }},
        {"additions to free words", [&](Case& c) { add(c), force(c), c.options.scoreForcedWords = false; }},
        {"stop strings", stop},
        {"a term",
         [](Case& c) {
             c.batch.requiredPhrases = {{{{3}}}, {{{2, 1}}}, {}};
         }},
        {"terms", require},
        {"overlapping terms",
         [](Case& c) {
             c.batch.requiredPhrases = {
                 {{{1, 1, 2}}}, {{{1, 2}}, {{2, 3}}, {{2}}}, {{{2, 1, 2, 3}}, {{1, 2}}}};
         }},
        {"impossible terms",
         [](Case& c) {
             c.options.bannedWords = {3}, c.batch.requiredPhrases = {{{{3}}}, {{{0, 1}}}, {{{3}, {1, 0}}}};
         }},
        {"terms and forced words", [&](Case& c) { require(c), force(c), c.options.bannedWords = {}; }},
        {"terms and free words", [&](Case& c) { require(c), force(c), c.options.scoreForcedWords = false; }},
        {"terms and the caller", [&](Case& c) { require(c), mask(c), add(c), stop(c); }},
        {"terms and bans",
         [&](Case& c) {
             require(c), prompt(c), banSequences(c);
             c.options.minLength = 3;
             c.options.repetitionPenalty = 1.3F;
             c.batch.logitBias = &bias;
         }},
        {"many at once", [&](Case& c) {
             force(c);
             prompt(c);
             c.options.minLength = 3;
             c.options.noRepeatNgramSize = 2;
             c.options.repetitionPenalty = 1.3F;
             c.options.temperature = 1.5F;
             c.options.indexType = X_INT64;
         }}};
    const std::pair<LengthPenalty, float> penalties[] = {{LengthPenalty::None, 1},
                                                         {LengthPenalty::Power, 1.5F},
                                                         {LengthPenalty::Power, -0.7F},
                                                         {LengthPenalty::Gnmt, 2},
                                                         {LengthPenalty::Gnmt, -1}};
    std::uint64_t seed = 0;
    for (const auto& [name, constrain] : constraints) {
        for (const auto& [penalty, exponent] : penalties) {
            SCOPED_TRACE(MakeMessage(name, ", penalty ", penalty, ", exponent ", exponent));
            Case c{3, vocabulary, RandomModel(vocabulary, ++seed), base};
            c.options.lengthPenalty = penalty;
            c.options.lengthExponent = exponent;
            constrain(c);
            check(c);
        }
    }
}

using BeamSearchTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(BeamSearchTest);

TEST_P(BeamSearchTest, AWideBeamMatchesExhaustiveSearch) {
    // No step has more than 4^4 continuations.
    ForEachVariant(4, {.beams = 256, .nBest = 4, .maxLength = 4, .endWords = {0}}, [&](const Case& c) {
        const Results results = Decoder(c, devID).Run();
        for (int sentence = 0; sentence < c.sentences; ++sentence)
            ExpectMatches(c, sentence, results.at(sentence), Reference(c, sentence).Exhaustive());
    });
}

TEST_P(BeamSearchTest, MatchesAPlainSearchThatNeverStopsEarly) {
    for (const auto& [beams, nBest] : {std::pair{1, 1}, {4, 2}, {3, 7}}) {
        int sentences = 0;
        int compared = 0;
        ForEachVariant(6, {.beams = beams, .nBest = nBest, .maxLength = 10, .endWords = {0}},
                       [&](const Case& c) {
                           sentences += c.sentences;
                           compared += ExpectMatchesPlainBeam(c, Decoder(c, devID).Run());
                       });
        EXPECT_GT(compared, sentences * 9 / 10);
    }
}

TEST_P(BeamSearchTest, HandlesListsAndHistoriesLongerThanABlock) {
    const Case wide{3,
                    30,
                    RandomModel(30, 1),
                    {.beams = 70, .nBest = 600, .maxLength = 5, .endWords = {0, 1, 2, 3, 4, 5, 6, 7, 8}}};
    EXPECT_GT(ExpectMatchesPlainBeam(wide, Decoder(wide, devID).Run()), 0);

    Case deep{3,
              9,
              RandomModel(9, 2),
              {.beams = 3,
               .nBest = 3,
               .maxLength = 12,
               .repetitionPenalty = 1.1F,
               .noRepeatNgramSize = 4,
               .maxPromptLength = 700}};
    deep.batch.prompts.resize(3);
    for (int i = 0; i < 1500; ++i) deep.batch.prompts[i % 3].push_back(i * i / 7 % 8);
    EXPECT_GT(ExpectMatchesPlainBeam(deep, Decoder(deep, devID).Run()), 0);
}

TEST_P(BeamSearchTest, HandlesManyEndWordsAndBans) {
    for (const int endWords : {7, 8, 40, 290}) {
        for (const int minLength : {0, 3}) {
            Case c{4,
                   300,
                   RandomModel(300, endWords),
                   {.beams = 3, .nBest = 4, .maxLength = 5, .minLength = minLength, .noRepeatNgramSize = 1}};
            for (int i = 0; i < endWords; ++i) c.options.endWords.push_back(i * 7 % 300);
            for (int i = 0; i < 900; ++i) c.options.bannedWords.push_back(i * 3 % 300);
            EXPECT_GT(ExpectMatchesPlainBeam(c, Decoder(c, devID).Run()), 1) << endWords << " end words";
        }
    }
}

TEST_P(BeamSearchTest, PenalisesTheLengthOfALongHypothesis) {
    for (const LengthPenalty penalty : {LengthPenalty::Power, LengthPenalty::Gnmt}) {
        const Case c{2,
                     2,
                     ByStep({{.25F, .75F}}),
                     {.beams = 1, .maxLength = 1100, .lengthPenalty = penalty, .lengthExponent = 0.7F},
                     {.maxLengths = {1024, 1100}}};
        EXPECT_EQ(ExpectMatchesPlainBeam(c, Decoder(c, devID).Run()), 2);
    }
}

TEST_P(BeamSearchTest, LogProbabilitiesAboveZeroDoNotStopItEarly) {
    // The end word leads after the first step, but going on gains 1 a word.
    const Case c{1,
                 2,
                 [](int, const Words& words) {
                     return words.empty() ? std::vector<float>{2, 1} : std::vector<float>{0, 1};
                 },
                 {.beams = 2, .maxLength = 5, .endWords = {0}, .isLogProbs = true}};
    const Hypothesis best = Decoder(c, devID).Run().at(0).at(0);
    EXPECT_EQ(best.words, Words(5, 1));
    EXPECT_EQ(best.score, 5);
}

TEST_P(BeamSearchTest, HandlesARealVocabulary) {
    Case c = BusyCase(2);
    c.vocabulary = 8001;
    c.model = [random = RandomModel(c.vocabulary, 3)](int sentence, const Words& words) {
        std::vector<float> logits = random(sentence, words);
        // Spread out the best few, and make the same ones likely at each step, so that the rules matter.
        for (int i = 0; i < 5; ++i) logits[i * 2000] += 8;
        return logits;
    };
    c.options.maxLength = 7;
    EXPECT_EQ(ExpectMatchesPlainBeam(c, Decoder(c, devID).Run()), 2);
}

// Two hypotheses have ended by the second step, and the best has not.
Case LateWinner() {
    return {1,
            3,
            ByStep({{.1F, .85F, .05F}, {.1F, .85F, .05F}, {.9F, .05F, .05F}}),
            {.beams = 2, .nBest = 2, .maxLength = 20, .endWords = {0}}};
}

TEST_P(BeamSearchTest, StopsWhenNoBeamCanWinAndNoSooner) {
    Decoder decoder(LateWinner(), devID);
    const std::vector<Hypothesis> best = decoder.Run().at(0);
    ASSERT_EQ(best.size(), 2);
    EXPECT_EQ(best[0].words, (Words{1, 1, 0}));
    EXPECT_NEAR(std::exp(best[0].score), 0.65025, 1e-6);
    EXPECT_EQ(best[1].words, Words{0});
    EXPECT_EQ(IntegersOf(decoder.search.StepCounts()), Words{3});
}

TEST_P(BeamSearchTest, TheHastyRulesStopSooner) {
    Case c = LateWinner();
    c.options.stopRule = StopRule::ListFull;
    EXPECT_EQ(Decoder(c, devID).Run().at(0).at(0).words, Words{0});
    c.options.stopRule = StopRule::CurrentLength;
    EXPECT_EQ(Decoder(c, devID).Run().at(0).at(0).words, (Words{1, 1, 0}));

    // The unlikely start wins only once it is spread over many words.
    c = {1,
         2,
         ByStep({{.7F, .3F}, {.001F, .999F}}),
         {.beams = 2, .maxLength = 9, .endWords = {0}, .lengthPenalty = LengthPenalty::Power}};
    EXPECT_EQ(Decoder(c, devID).Run().at(0).at(0).words, Words(9, 1));
    c.options.stopRule = StopRule::CurrentLength;
    EXPECT_EQ(Decoder(c, devID).Run().at(0).at(0).words, Words{0});
}

TEST_P(BeamSearchTest, ASentenceDoesNotDependOnItsBatch) {
    Case alone = LateWinner();
    Case pair = alone;
    pair.sentences = 2;
    pair.model = [&](int sentence, const Words& words) {
        return sentence == 0 ? std::vector<float>{-kInf, 0, 1} : alone.model(0, words);
    };
    Decoder decoder(pair, devID);
    ExpectSame(decoder.Run().at(1), Decoder(alone, devID).Run().at(0));
    EXPECT_EQ(IntegersOf(decoder.search.StepCounts()), (Words{20, 3}));

    const Case many = BusyCase(300);
    const Results all = Decoder(many, devID).Run();
    for (const int sentence : {0, 150, 299}) {
        alone = BusyCase(1);
        alone.model = [&](int, const Words& words) { return many.model(sentence, words); };
        ExpectSame(all.at(sentence), Decoder(alone, devID).Run().at(0));
    }
}

TEST_P(BeamSearchTest, OnlyAnEndWordAmongTheBestBeamsEndsAHypothesis) {
    const Case c{
        1, 3, ByStep({{.3F, .36F, .34F}}), {.beams = 2, .nBest = 9, .maxLength = 2, .endWords = {0}}};
    const std::vector<Hypothesis> best = Decoder(c, devID).Run().at(0);
    ASSERT_EQ(best.size(), 2);
    EXPECT_EQ(best[0].words, (Words{1, 1}));
    EXPECT_FALSE(best[0].hasEndWord);
}

TEST_P(BeamSearchTest, TheEarlierOfEqualHypothesesComesFirst) {
    const Case c{1,
                 2,
                 [](int, const Words&) {
                     return std::vector<float>{0, 0};
                 },
                 {.beams = 2, .nBest = 3, .maxLength = 9, .endWords = {0}, .isLogProbs = true}};
    const std::vector<Hypothesis> best = Decoder(c, devID).Run().at(0);
    ASSERT_EQ(best.size(), 3);
    EXPECT_EQ(best[0].words, Words{0});
    EXPECT_EQ(best[2].words, (Words{1, 1, 0}));
}

TEST_P(BeamSearchTest, BeamsBeyondTheVocabularyStayDead) {
    Decoder decoder({2,
                     3,
                     ByStep({{.2F, .3F, .5F}}),
                     {.beams = 5,
                      .nBest = 99,
                      .maxLength = 2,
                      .endWords = {0},
                      .startWord = 2,
                      .padWord = 1,
                      .maxPromptLength = 2},
                     {.prompts = {{}, {1, 0}}}},
                    devID);
    const BeamSearch& search = decoder.search;
    EXPECT_EQ(IntegersOf(search.Words()), (Words{2, 2, 2, 2, 2, 0, 0, 0, 0, 0}));
    decoder.Step();
    EXPECT_EQ(IntegersOf(search.Words()), (Words{2, 1, 1, 1, 1, 2, 1, 1, 1, 1}));
    EXPECT_EQ(IntegersOf(search.ParentRows()), (Words{0, 0, 2, 3, 4, 5, 5, 7, 8, 9}));
    EXPECT_NEAR(search.Scores().Get2D(1, 1), std::log(.3), 1e-5);
    EXPECT_EQ(search.Scores().Get2D(1, 2), -kInf);
    EXPECT_EQ(search.Results().at(0).size(), 1);
    EXPECT_EQ(decoder.Run().at(0).size(), 6);
}

TEST_P(BeamSearchTest, AVocabularyOfOnlyEndWordsEndsAtOnce) {
    const Case c{1, 2, ByStep({{.4F, .6F}}), {.nBest = 5, .endWords = {0, 1}}};
    EXPECT_EQ(ExpectMatchesPlainBeam(c, Decoder(c, devID).Run()), 1);
}

TEST_P(BeamSearchTest, ARowWithNoUsableLogitKillsItsBeamOnly) {
    for (const float bad : {-kInf, kNan, kInf}) {
        SCOPED_TRACE(bad);
        // Sentence 0 loses the beam that starts with word 1, sentence 1 every beam, and sentence 2 none.
        const auto isHit = [](int sentence, const Words& words) {
            return sentence == 0 ? words == Words{1} : sentence == 1 && words.size() == 1;
        };
        const auto model = [&](int sentence, const Words& words) {
            if (!isHit(sentence, words)) return std::vector<float>{-9, 2, 1};
            return bad == -kInf ? std::vector<float>(3, bad) : std::vector<float>{0, bad, 0};
        };
        Decoder decoder({3, 3, model, {.beams = 2, .maxLength = 3, .endWords = {0}}}, devID);
        XTensor status = MakeTensor({3}, X_INT, devID);
        decoder.step = [&] { decoder.search.Step(decoder.logits, status); };
        decoder.Step();
        decoder.Step();
        const FaultKind kind = bad == -kInf ? kFaultNone : kFaultScore;
        EXPECT_EQ(IntegersOf(status), (Words{kind, kind, kFaultNone}));
        EXPECT_EQ(IntegersOf(decoder.search.DoneFlags()), (Words{0, 1, 0}));
        const Results results = decoder.Run();
        EXPECT_EQ(results.at(0).at(0).words, (Words{2, 1, 1}));
        EXPECT_TRUE(results.at(1).empty());
        EXPECT_EQ(results.at(2).at(0).words, (Words{1, 1, 1}));
    }
}

TEST_P(BeamSearchTest, StepsAfterTheEndChangeNothing) {
    Decoder decoder(BusyCase(2), devID);
    EXPECT_EQ(IntegersOf(decoder.search.AllDoneFlag()), Words{0});
    const Results results = decoder.Run();
    const Words steps = IntegersOf(decoder.search.StepCounts());
    for (int i = 0; i < 30; ++i) decoder.Step();
    ExpectSame(decoder.search.Results(), results);
    EXPECT_EQ(IntegersOf(decoder.search.StepCounts()), steps);
    EXPECT_EQ(IntegersOf(decoder.search.AllDoneFlag()), Words{1});
    EXPECT_EQ(IntegersOf(decoder.search.Words()), Words(6, 5));
    EXPECT_EQ(IntegersOf(decoder.search.ParentRows()), (Words{0, 1, 2, 3, 4, 5}));
}

TEST_P(BeamSearchTest, AnEmptyBatchIsDone) {
    BeamSearch none(0, 5, devID);
    none.Step(MakeTensor({0, 5}, X_FLOAT, devID));
    EXPECT_TRUE(none.IsDone());
    EXPECT_TRUE(none.Results().empty());
    EXPECT_TRUE(BeamSearch(2, 5, devID, {}, {.maxLengths = {0, 0}}).IsDone());
}

// Leaves one search halfway, then runs two more in its memory.
void ExpectResetsWork(Decoder& decoder, int devID) {
    const void* const words = decoder.search.Words().data;
    for (int i = 0; i < 5; ++i) decoder.Step();
    Case c = BusyCase(3);
    for (const BeamSearchBatch& batch :
         {BeamSearchBatch{{{4, 4, 4}, {}, {9}}, {9, 0, 12}, {{7, 8}, {}, {9}}}, {}}) {
        c.batch = batch;
        decoder.Reset(batch);
        const Results results = decoder.Run();
        ExpectSame(results, Decoder(c, devID).Run());
        EXPECT_GT(ExpectMatchesPlainBeam(c, results), 1);
    }
    EXPECT_EQ(decoder.search.Words().data, words);
}

TEST_P(BeamSearchTest, ResetReusesTheMemory) {
    XMem pool(devID, FREE_ON_THE_FLY);
    Case c = BusyCase(3);
    c.options.context = {.stream = Stream::Create(devID), .mem = &pool};
    Decoder decoder(c, devID);
    // With the caller's scratch, nothing more comes from the pool.
    const std::size_t bytes = decoder.search.ScratchBytes(decoder.logits);
    const std::shared_ptr<void> scratch = pool.AllocShared(bytes, c.options.context.stream);
    decoder.search.SetContext({c.options.context.stream, &pool, scratch.get(), bytes});
    const std::uint64_t allocations = pool.GetStats().allocations;
    ExpectResetsWork(decoder, devID);
    EXPECT_EQ(pool.GetStats().allocations, allocations);
}

TEST(BeamSearchGraphTest, OneCapturedStepServesEveryStepAndBatch) {
    KBEST_NEED_GPU();
    Case c = BusyCase(3);
    const Stream stream = c.options.context.stream = Stream::Create(0);
    Decoder decoder(c, 0);
    const Graph graph = Graph::Capture(stream, [&] {
        decoder.step();
        ExpectRejected([&] { std::ignore = decoder.search.IsDone(); }, "IsDone waits for the stream");
        ExpectRejected([&] { decoder.search.Reset(); }, "Reset waits for the stream");
    });
    EXPECT_EQ(IntegersOf(decoder.search.StepCounts()), Words(3, 0));
    decoder.step = [&] { graph.Launch(); };
    ExpectResetsWork(decoder, 0);
}

TEST_P(BeamSearchTest, StepsMayBeQueuedWithNoWait) {
    Case c = BusyCase(40);
    c.model = [random = c.model](int sentence, const Words&) { return random(sentence, {}); };
    const Results expected = Decoder(c, devID).Run();

    BeamSearch search(c.sentences, c.vocabulary, devID, c.options);
    std::vector<float> rows;
    for (int sentence = 0; sentence < c.sentences; ++sentence) {
        for (const float logit : c.model(sentence, {})) rows.push_back(logit);
    }
    const XTensor stored = CopyToDevice(WrapTensor(rows.data(), {std::ssize(rows)}), devID);
    const XTensor logits =
        WrapStrided(stored.data, {c.sentences, 3, c.vocabulary}, {c.vocabulary, 0, 1}, X_FLOAT, devID);
    search.SetContext({.stream = Stream::Create(devID)});
    for (int i = 0; i < 20; ++i) search.Step(logits);
    ExpectSame(search.Results(), expected);
}

TEST_P(BeamSearchTest, TakesFlatHalfAndStridedLogits) {
    for (const TENSOR_DATA_TYPE type : {X_FLOAT, X_FLOAT16, X_BFLOAT16}) {
        Case c = BusyCase(2);
        c.model = [random = c.model, type](int sentence, const Words& words) {
            std::vector<float> logits = random(sentence, words);
            XTensor cell = MakeTensor({1}, type);
            for (float& logit : logits) logit = (cell.Set(logit, 0), cell.Get(0));
            return logits;
        };
        Decoder decoder(c, devID);
        decoder.step = [&] {
            const XTensor given = CopyToDevice(decoder.logits, -1);
            XTensor byWord = MakeTensor({c.vocabulary, 6}, type);
            for (int i = 0; i < given.unitNum; ++i)
                byWord.Set2D(given.Get(i), i % c.vocabulary, i / c.vocabulary);
            decoder.search.Step(TransposeView(CopyToDevice(byWord, devID), 0, 1));
        };
        EXPECT_GT(ExpectMatchesPlainBeam(c, decoder.Run()), 0) << DataTypeName(type);
    }
}

TEST_P(BeamSearchTest, KeepsItsOwnCopyOfTheBias) {
    XTensor bias = MakeTensor({2}, X_FLOAT16, devID);
    bias.Set(0, 0);
    bias.Set(9, 1);
    Decoder decoder({1, 2, ByStep({{.9F, .1F}}), {.maxLength = 2, .logitBias = &bias}}, devID);
    bias.SetZeroAll();
    EXPECT_EQ(decoder.Run().at(0).at(0).words, (Words{1, 1}));
}

TEST_P(BeamSearchTest, RejectsBadOptions) {
    const XTensor shortBias = MakeTensor({9});
    const XTensor intBias = MakeTensor({10}, X_INT);
    const std::pair<BeamSearchOptions, const char*> cases[] = {
        {{.beams = 0}, "beams is 0 but must be in [1, "},
        {{.nBest = 0}, "nBest is 0"},
        {{.maxLength = 0}, "maxLength is 0"},
        {{.minLength = -1}, "minLength is -1"},
        {{.endWords = {1, 10}}, "endWords holds 10 but a word must be in [0, 9]"},
        {{.startWord = -1}, "startWord is -1"},
        {{.padWord = 10}, "padWord is 10"},
        {{.lengthPenalty = static_cast<LengthPenalty>(3)}, "lengthPenalty is 3"},
        {{.lengthExponent = kNan}, "lengthExponent is"},
        {{.lengthExponent = 0.6F}, "lengthExponent is 0.6"},
        {{.lengthPenalty = LengthPenalty::Power, .lengthExponent = -40}, "lengthExponent is -40"},
        {{.stopRule = static_cast<StopRule>(3)}, "stopRule is 3"},
        {{.forcedLastWord = -2}, "forcedLastWord is -2"},
        {{.repetitionPenalty = 0}, "repetitionPenalty is 0"},
        {{.noRepeatNgramSize = -1}, "noRepeatNgramSize is -1"},
        {{.maxPromptLength = -1}, "maxPromptLength is -1"},
        {{.wordReward = kInf}, "wordReward is inf"},
        {{.maxAddition = -1}, "maxAddition is -1"},
        {{.shortlist = {1, 2}}, "shortlist"},
        {{.bannedSequences = {{1}, {}}}, "bannedSequences[1] has 0 words"},
        {{.bannedWords = {-1}}, "bannedWords holds -1"},
        {{.logitBias = &shortBias}, "logitBias has shape [9] but must have [10] or [2, 10]"},
        {{.logitBias = &intBias}, "logitBias is int32"},
        {{.temperature = kInf}, "temperature is"},
        {{.isLogProbs = true, .temperature = 1e-38F}, "temperature is 1e-38 but with isLogProbs"},
        {{.indexType = X_INT8}, "indexType is int8"}};
    for (const auto& bad : cases)
        ExpectRejected([&] { std::ignore = BeamSearch(2, 10, devID, bad.first); }, bad.second);
    ExpectRejected([&] { std::ignore = BeamSearch(-1, 10, devID); }, "the number of sentences is -1");
    ExpectRejected([&] { std::ignore = BeamSearch(1, 0, devID); }, "the number of words is 0");
    ExpectRejected([&] { std::ignore = BeamSearch(1, 1 << 29, devID); }, "beams is 4 but must be in [1, 3]");
}

TEST_P(BeamSearchTest, AWrongCallLosesNothing) {
    Case c = BusyCase(2);
    c.options.forcedLastWord = 0;
    Decoder decoder(c, devID);
    decoder.Step();
    BeamSearch& search = decoder.search;
    const std::pair<BeamSearchBatch, const char*> batches[] = {
        {{.prefixes = {{1}}}, "prefixes has 1 entries but must have none or 2"},
        {{.prefixes = {{}, {11}}}, "prefixes[1] holds 11"},
        {{.prefixes = {{1, 2}, {}}, .maxLengths = {2, 2}}, "prefixes[0] has 2 words but there is room for 1"},
        {{.maxLengths = {1, 13}}, "maxLengths[1] is 13 but must be in [0, 12]"},
        {{.prompts = {{1, 2, 3}, {}}}, "prompts[0] has 3 words but maxPromptLength is 2"},
        {{.prompts = {{}, {-1}}}, "prompts[1] holds -1"}};
    for (const auto& bad : batches) ExpectRejected([&] { search.Reset(bad.first); }, bad.second);
    ExpectRejected(
        [&] {
            search.Step(MakeTensor({3, 2, 11}, X_FLOAT, devID));
        },
        "the logits tensor has shape [3, 2, 11] but must have [2, 3, 11] or [6, 11]");
    ExpectRejected(
        [&] {
            search.Step(MakeTensor({6, 11}, X_DOUBLE, devID));
        },
        "the logits tensor is float64");
    ExpectRejected([&] { search.Step(XTensor()); }, "the logits tensor");
    if (devID >= 0) {
        ExpectRejected([&] { search.Step(MakeTensor({6, 11})); }, "the logits tensor is on the CPU");
        ExpectRejected([&] { search.SetContext({.mem = GMems.GetMem(-1)}); },
                       "the context's pool is on the CPU");
    }
    EXPECT_TRUE(search.Words().isReadOnly);
    ExpectSame(decoder.Run(), Decoder(c, devID).Run());
}

}  // namespace
}  // namespace kbest::test::searching
