// The loop: each request's own rules, joining, streaming, cancelling, and its bounds.
#include <kbest/generator.h>
#include <kbest/xmem.h>

#include <future>
#include <thread>

#include "support/devices.h"
#include "support/errors.h"
#include "support/transformer_reference.h"

namespace kbest::test::generator_test {

using namespace std::chrono_literals;

class GeneratorTest : public DeviceTest {
protected:
    [[nodiscard]] Generator NewGenerator(const GeneratorOptions& limits = {}) const {
        return Generator(model.Load({.devID = devID}), limits);
    }

    [[nodiscard]] std::vector<Request> Requests(unsigned count) const {
        std::vector<Request> requests;
        for (unsigned i = 0; i < count; ++i)
            requests.push_back(model.RequestOf(1 + i * 7 % 23, i, 2 + i * 5 % 13));
        return requests;
    }

    // It has no end word to choose, so it runs for seconds, until it is cancelled.
    [[nodiscard]] Request Endless() const {
        Request request = model.RequestOf(3, 1, 60000);
        request.bannedWords = {2};
        return request;
    }

    static void ExpectSame(const std::vector<Hypothesis>& found, const std::vector<Hypothesis>& expected,
                           float tolerance = 2e-4) {
        ASSERT_EQ(found.size(), expected.size());
        for (std::size_t i = 0; i < found.size(); ++i) {
            EXPECT_EQ(found[i].words, expected[i].words);
            EXPECT_THAT(found[i].wordScores,
                        testing::Pointwise(testing::FloatNear(tolerance), expected[i].wordScores));
        }
    }

    void ExpectAsReference(const Generated& result, const Request& request, const SearchSettings& own) const {
        ExpectSame(result.hypotheses, TransformerReference(model).Search(request, own));
    }

    RandomModel model{ModelForms(true)[3]};  // T5's form, whose positions have no limit
    const SearchSettings settings{.beams = 3, .nBest = 2, .startWord = 1, .endWords = {2}};
};
KBEST_TEST_ON_ALL_DEVICES(GeneratorTest);

TEST_P(GeneratorTest, EachRequestHasItsOwnRules) {
    std::vector<Request> requests(6, model.RequestOf(5, 1, 8));
    const Generator generator = NewGenerator();
    const Phrase free = generator.Submit(requests[0], settings).Get().hypotheses.at(0).words;
    requests[1].prefix = {40, 41};
    requests[2].requiredPhrases = {{{30, 31}}, {{7}, {8}}};
    requests[3].bannedWords = {free[0]};
    requests[4].bannedSequences = {{free[0], free[1]}};
    requests[5].minLength = requests[5].maxLength = 11;
    const std::vector<Generated> results = generator.Generate(requests, settings);
    for (std::size_t i = 0; i < requests.size(); ++i) {
        ExpectAsReference(results[i], requests[i], settings);
        EXPECT_EQ(results[i].hypotheses.at(0).words == free, i == 0);
    }
}

TEST_P(GeneratorTest, ThreadsWithOtherSettingsShareIt) {
    // There are more of them than batches.
    std::vector<SearchSettings> all(6, settings);
    all[1].beams = all[1].nBest = 1;
    all[2].beams = 7;
    all[3].noRepeatNgramSize = 2;
    all[4].shortlist = {2, 50, 3, 9, 27, 28, 29, 44, 11};
    all[5].lengthPenalty = LengthPenalty::Gnmt;
    const Generator generator = NewGenerator({.maxBatchRows = 8, .maxQueuedRequests = 3});
    const std::vector<Request> requests = Requests(5);
    std::vector<std::future<std::vector<Generated>>> calls;
    calls.reserve(all.size());
    for (const SearchSettings& own : all)
        calls.push_back(std::async(std::launch::async, [&] { return generator.Generate(requests, own); }));
    for (std::size_t call = 0; call < all.size(); ++call) {
        const std::vector<Generated> results = calls[call].get();
        for (std::size_t i = 0; i < requests.size(); ++i)
            ExpectAsReference(results[i], requests[i], all[call]);
    }
}

TEST_P(GeneratorTest, AResultDoesNotDependOnItsBatch) {
    const std::vector<Request> requests = Requests(70);
    const std::vector<Generated> alone = NewGenerator({.maxBatchRows = 1}).Generate(requests, settings);
    for (const std::int64_t rows : {10, 60, 1000}) {
        const std::vector<Generated> together =
            NewGenerator({.maxBatchRows = rows}).Generate(requests, settings);
        for (std::size_t i = 0; i < requests.size(); ++i)
            ExpectSame(together[i].hypotheses, alone[i].hypotheses, devID < 0 ? 0 : 2e-4F);
    }
}

TEST_P(GeneratorTest, ASentenceJoinsTheRunningBatch) {
    const Generator generator = NewGenerator();
    const Job endless = generator.Submit(Endless(), settings);
    EXPECT_FALSE(endless.SettledWords(0).empty());
    const Request late = model.RequestOf(4, 9);
    ExpectAsReference(generator.Submit(late, settings).Get(), late, settings);
    EXPECT_FALSE(endless.WaitFor(0s));
}

TEST_P(GeneratorTest, SettledWordsBeginTheBestHypothesis) {
    Request request = Endless();
    request.maxLength = 1500;
    const Generator generator = NewGenerator();
    const Job job = generator.Submit(request, settings);
    Phrase words;
    int pieces = 0;
    for (Phrase more; !(more = job.SettledWords(words.size())).empty(); ++pieces)
        words.insert(words.end(), more.begin(), more.end());
    EXPECT_EQ(words, job.Get().hypotheses.at(0).words);
    EXPECT_GT(pieces, 1);
}

TEST_P(GeneratorTest, AVeryLongRequestLeavesShortOnesTheirRows) {
    // With 131,072 words for each of 64 beams, its batch has one slot.
    const SearchSettings wide{.beams = 64};
    const Generator generator = NewGenerator({.maxBatchRows = 128, .maxCacheBytes = std::size_t{1} << 40});
    const Job endless = generator.Submit(model.RequestOf(3, 1, kMaxPositions), wide);
    EXPECT_EQ(generator.Submit(model.RequestOf(3, 2, 2), wide).Get().hypotheses.size(), 1U);
    EXPECT_FALSE(endless.WaitFor(0s));
}

TEST_P(GeneratorTest, CancellingFreesTheSlot) {
    const Generator generator = NewGenerator({.maxBatchRows = 1});
    const Job running = generator.Submit(Endless(), settings);
    const Job queued = generator.Submit(Endless(), settings);
    std::optional dropped = generator.Submit(Endless(), settings);
    const Request request = model.RequestOf(4, 9);
    const Job last = generator.Submit(request, settings);
    EXPECT_FALSE(running.SettledWords(0).empty());
    EXPECT_FALSE(last.WaitFor(1ms));
    queued.Cancel();
    dropped.reset();
    running.Cancel();
    EXPECT_TRUE(running.Get().isCancelled && running.Get().hypotheses.empty() && queued.Get().isCancelled);
    ExpectAsReference(last.Get(), request, settings);
    last.Cancel();
    EXPECT_FALSE(last.Get().isCancelled);
}

TEST_P(GeneratorTest, AJobOutlivesIt) {
    std::optional generator = NewGenerator({.maxBatchRows = 1});
    const Job running = generator->Submit(Endless(), settings);
    const Job queued = generator->Submit(Endless(), settings);
    EXPECT_FALSE(running.SettledWords(0).empty());
    generator.reset();
    EXPECT_TRUE(running.Get().isCancelled && queued.Get().isCancelled);
}

TEST_P(GeneratorTest, AFullQueueWaitsUntilItIsInterrupted) {
    const Generator generator = NewGenerator({.maxBatchRows = 1, .maxQueuedRequests = 1});
    const Job running = generator.Submit(Endless(), settings);
    const Job queued = generator.Submit(Endless(), settings);
    const auto interrupt = [] { throw std::runtime_error("enough"); };
    EXPECT_ERROR(std::runtime_error, (void)generator.Submit(Endless(), settings, interrupt), "enough");
    queued.Cancel();
    running.Cancel();
    EXPECT_ERROR(std::runtime_error, (void)generator.Generate({Endless()}, settings, interrupt), "enough");
    EXPECT_EQ(generator.Generate(Requests(2), settings).at(1).hypotheses.size(), 2U);
}

TEST_P(GeneratorTest, ACancelledRequestLeavesTheMiddleOfTheQueue) {
    const Generator generator = NewGenerator({.maxBatchRows = 1, .maxQueuedRequests = 2});
    const Job running = generator.Submit(Endless(), settings);
    const Job first = generator.Submit(Endless(), settings);
    generator.Submit(Endless(), settings).Cancel();
    int polls = 0;
    const auto giveUp = [&] {
        if (++polls == 100) throw std::runtime_error("the queue stays full");
    };
    EXPECT_NO_THROW((void)generator.Submit(Endless(), settings, giveUp));
    EXPECT_FALSE(running.WaitFor(0s));
}

TEST_P(GeneratorTest, SentencesWaitForTheirShareOfTheCaches) {
    // A token's keys and values take 2 layers x 2 x 128 floats, and its ancestry two ints.
    constexpr std::size_t kEndlessBytes = std::size_t{60000} * 3 * (2048 + 8) + 3 * 2 * 2 * 48 * 4;
    EXPECT_REFUSED(
        (void)NewGenerator({.maxCacheBytes = kEndlessBytes - 1}).Submit(Endless(), settings),
        MakeMessage("could need ", kEndlessBytes, " bytes, but maxCacheBytes is ", kEndlessBytes - 1));
    const Generator generator = NewGenerator({.maxCacheBytes = kEndlessBytes});
    const Job running = generator.Submit(Endless(), settings);
    const Job waiting = generator.Submit(model.RequestOf(1, 1, 1), settings);
    EXPECT_FALSE(running.SettledWords(5).empty());
    EXPECT_FALSE(waiting.WaitFor(0s));
    running.Cancel();
    EXPECT_EQ(waiting.Get().hypotheses.size(), 2U);
}

TEST_P(GeneratorTest, ALackOfMemoryCostsOnlyTheSentencesThatHadStarted) {
    const Generator generator = NewGenerator();
    XMem& pool = *GMems.GetMem(devID);
    pool.Trim();
    pool.SetCap(pool.GetStats().reservedBytes);
    EXPECT_THROW((void)generator.Generate({model.RequestOf(50000, 1)}, settings), OutOfMemory);
    pool.SetCap(0);
    const Request request = model.RequestOf(4, 9);
    ExpectAsReference(generator.Submit(request, settings).Get(), request, settings);
}

TEST_P(GeneratorTest, ANanCostsOnlyItsOwnSentence) {
    std::vector<Request> requests = Requests(6);
    const std::vector<Generated> clean = NewGenerator().Generate(requests, settings);
    model.tensors["encoder.embedding"].Set2D(NAN, 0, 3);
    requests[2].source[0] = requests[4].source[0] = 0;
    requests[4].target = {7, 2};
    for (const TENSOR_DATA_TYPE type : {X_FLOAT, X_BFLOAT16, devID < 0 ? X_INT8 : X_FLOAT16}) {
        const Generator generator(model.Load({.devID = devID, .computeType = type}), {.maxBatchRows = 9});
        const std::vector<Generated> results = generator.Generate(requests, settings);
        for (std::size_t i = 0; i < requests.size(); ++i) {
            const bool isBad = i == 2 || i == 4;
            EXPECT_EQ(results[i].fault, isBad ? kFaultScore : kFaultNone);
            EXPECT_EQ(results[i].hypotheses.size(), isBad ? 0U : 2U);
            if (!isBad && type == X_FLOAT) ExpectSame(results[i].hypotheses, clean[i].hypotheses);
        }
    }
}

TEST_P(GeneratorTest, DrawsFollowTheSeedAndTheModel) {
    const SearchSettings sampling{.beams = 1, .nBest = 1000, .startWord = 1, .sampling = SamplingSettings{}};
    const Generator generator = NewGenerator();
    Request request = model.RequestOf(4, 9, 1);
    request.seed = 5;
    const std::vector<Hypothesis> draws = generator.Submit(request, sampling).Get().hypotheses;
    ASSERT_EQ(draws.size(), 1000U);
    ExpectSame(NewGenerator({.maxBatchRows = 7}).Submit(request, sampling).Get().hypotheses, draws);

    const double share = std::exp(draws[0].logProb);
    const auto count = std::ranges::count(draws, draws[0].words, &Hypothesis::words);
    EXPECT_NEAR(count, 1000 * share, 4 * std::sqrt(1000 * share * (1 - share)));
    request.target = draws[0].words;
    EXPECT_NEAR(draws[0].logProb, TransformerReference(model).WordScores(request, 1)[0], 2e-4);

    const SearchSettings one{.beams = 1, .startWord = 1, .sampling = SamplingSettings{.temperature = 3}};
    const std::vector<Generated> unseeded = generator.Generate({2, model.RequestOf(4, 9, 30)}, one);
    EXPECT_NE(unseeded[0].hypotheses.at(0).words, unseeded[1].hypotheses.at(0).words);
}

TEST_P(GeneratorTest, TheLastPositionEndsAHypothesis) {
    const RandomModel bart(ModelForms(true)[1]);
    Request request = bart.RequestOf(80, 1, 1000);
    request.prompt = {1, 7, 8};
    const std::vector<Generated> results =
        Generator(bart.Load({.devID = devID})).Generate({request}, {.forcedLastWord = 2});
    EXPECT_EQ(results[0].hypotheses.at(0).words.size(), 78U);
    EXPECT_EQ(results[0].hypotheses[0].words.back(), 2);
}

TEST(GeneratorCpuTest, AResultDoesNotDependOnTheThreads) {
    ModelForm form = ModelForms(true)[2];
    form.spec.width = 192;
    form.spec.encoder.feedForwardWidth = form.spec.decoder.feedForwardWidth = 700;
    form.spec.decoder.vocabulary = 3001;
    const RandomModel model(form);
    std::vector<Request> requests;
    for (unsigned i = 0; i < 12; ++i) requests.push_back(model.RequestOf(5 + 6 * i, i, 4));
    for (const TENSOR_DATA_TYPE type : {X_FLOAT, X_BFLOAT16, X_INT8}) {
        const auto alone = Generator(model.Load({.computeType = type, .threads = 1}), {.maxBatchRows = 1})
                               .Generate(requests, {});
        const auto together =
            Generator(model.Load({.computeType = type, .threads = 3})).Generate(requests, {});
        for (std::size_t i = 0; i < requests.size(); ++i) {
            EXPECT_EQ(together[i].hypotheses.at(0).words, alone[i].hypotheses.at(0).words);
            EXPECT_EQ(together[i].hypotheses[0].wordScores, alone[i].hypotheses[0].wordScores);
        }
    }
}

TEST(GeneratorErrorTest, NamesTheSentenceAndTheLimit) {
    const RandomModel model(ModelForms(false)[1]);
    const Generator generator(model.Load({}));
    const auto expectRefused = [&](const Request& bad, const char* text,
                                   const SearchSettings& settings = {}) {
        EXPECT_REFUSED((void)generator.Generate({{.source = {3}}, bad}, settings), text);
    };
    expectRefused({.source = {3, 60}},
                  "Generator: sentence 1: the source holds 60 but a token must be in [0, 59]");
    expectRefused({.source = {-1}}, "sentence 1: the source holds -1");
    expectRefused({}, "sentence 1: the source has 0 tokens");
    expectRefused({.source = Phrase(81)},
                  "sentence 1: the source has 81 tokens but the model has positions for 80");
    expectRefused({.source = {3}, .prompt = {53}},
                  "sentence 1: the prompt holds 53 but a token must be in [0, 52]");
    expectRefused({.source = {3}, .target = Phrase(81)}, "sentence 1: the target has 81 tokens");
    expectRefused({.source = {3}, .prefix = {53}}, "sentence 1: prefix holds 53");
    expectRefused({.source = {3}, .maxLength = 0}, "sentence 1: maxLength is 0 but must be at least 1");
    expectRefused({.source = {3}, .requiredPhrases = {{{99}}}}, "sentence 1: requiredPhrases[0][0] holds 99");
    expectRefused({.source = {3}}, "Generator: beams is 0 but must be in [1, 1024]", {.beams = 0});
    expectRefused({.source = {3}}, "Generator: nBest is 5 but must be in [1, 4]", {.nBest = 5});
    expectRefused({.source = {3}}, "Generator: endWords holds 53", {.endWords = {53}});
    expectRefused({.source = {3}}, "Generator: shortlist holds 53", {.shortlist = {1, 53}});
    EXPECT_REFUSED((void)generator.Submit({.source = {3}, .target = {4, 2}}, {.lengthExponent = NAN}),
                   "Generator: lengthExponent is nan");
    EXPECT_REFUSED(Generator(model.Load({}), {.maxBatchRows = -1}), "Generator: maxBatchRows is -1");
}

}  // namespace kbest::test::generator_test
