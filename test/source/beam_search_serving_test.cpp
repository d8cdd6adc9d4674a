// BeamSearch in a service: sentences that come and go, steps for some of them, and streaming.
#include <kbest/graph.h>

#include <random>

#include "support/bad_data.h"
#include "support/devices.h"
#include "support/search_decoder.h"

namespace kbest::test::searching::serving_test {

using BeamSearchServingTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(BeamSearchServingTest);

constexpr int kWords = 37;
constexpr int kBeams = 3;
constexpr int kPositions = 16;

BeamSearchOptions ServiceOptions() {
    BeamSearchOptions options = BusyCase(0).options;
    options.maxPromptLength = 3;
    options.bannedSequences = {{4, 5}};
    return options;
}

// The first requests are plain, so that each rule is turned on while other sentences are under way.
std::vector<BeamSearchSentence> RandomRequests(const XTensor& bias) {
    std::mt19937_64 random(1);
    const auto words = [&](std::uint64_t count) {
        Phrase phrase(count);
        for (std::int64_t& word : phrase) word = static_cast<std::int64_t>(1 + random() % (kWords - 1));
        return phrase;
    };
    std::vector<BeamSearchSentence> requests(60);
    for (std::size_t i = 0; i < requests.size(); ++i) {
        BeamSearchSentence& request = requests[i];
        const auto sometimes = [&](std::size_t from) { return i >= from && random() % 3 == 0; };
        request.prompt = words(random() % 4);
        request.prefix = words(random() % 3);
        if (sometimes(0)) request.maxLength = static_cast<std::int64_t>(3 + random() % 8);
        if (sometimes(6)) request.requiredPhrases = {{words(2), words(1)}, {words(2)}};
        if (sometimes(12)) request.bannedWords = words(9);
        if (sometimes(12)) request.minLength = static_cast<std::int64_t>(random() % 9);
        if (sometimes(18)) request.logitBias = &bias;
        // The longer lists take several launches to reach a GPU.
        for (std::uint64_t n = sometimes(12) ? random() % 700 : 0; n > 0; --n)
            request.bannedSequences.push_back(words(2));
    }
    return requests;
}

// Its model knows a beam's words only from a cache that the search reorders.
class Service {
public:
    Service(int slots, int devID, const BeamSearchOptions& options, bool dropsRows)
        : search(slots, kWords, devID, options, {.maxLengths = Words(slots, 0)}),
          logits(MakeTensor({slots, kBeams, kWords}, X_FLOAT, devID, options.context)),
          cache(MakeTensor({std::int64_t{slots} * kBeams, kPositions}, X_INT64, devID, options.context)),
          requestIn_(slots, kFree),
          dropsRows_(dropsRows) {
        cache.SetZeroAll();
    }

    // Serves the requests that are numbered from `first` on.
    Results Serve(std::span<const BeamSearchSentence> requests, int first = 0) {
        Results results(requests.size());
        for (std::size_t admitted = 0, answered = 0; answered < requests.size(); Step()) {
            const Words done = IntegersOf(search.DoneFlags());
            for (std::size_t slot = 0; slot < done.size(); ++slot) {
                if (done[slot] == 0) continue;
                if (requestIn_[slot] != kFree)
                    ++answered, results[requestIn_[slot] - first] = search.Take(slot);
                requestIn_[slot] = admitted < requests.size() ? first + static_cast<int>(admitted) : kFree;
                if (requestIn_[slot] != kFree) search.Admit(slot, requests[admitted++]);
            }
        }
        EXPECT_TRUE(search.IsDone());
        return results;
    }

    BeamSearch search;
    XTensor logits;
    XTensor cache;
    std::function<void()> stepAll = [this] {
        search.Step(logits);
        search.ReorderCaches({&cache}, 1);
    };

private:
    static constexpr int kFree = -1;

    // Those that get rows: all in order, or most of the unfinished ones in any order.
    Words ChooseSlots() {
        const Words done = IntegersOf(search.DoneFlags());
        Words slots;
        for (std::int64_t slot = 0; slot < std::ssize(done); ++slot) {
            if (!dropsRows_ || (done[slot] == 0 && random_() % 5 != 0)) slots.push_back(slot);
        }
        if (dropsRows_ && random_() % 4 == 0) slots.push_back(-1);
        if (dropsRows_) std::shuffle(slots.begin(), slots.end(), random_);
        return slots;
    }

    void Step() {
        const Words slots = ChooseSlots();
        const Words inputs = IntegersOf(search.Words());
        const Words steps = IntegersOf(search.StepCounts());
        Words cached = IntegersOf(cache);
        std::vector<float> rows;
        for (const std::int64_t slot : slots) {
            for (std::int64_t row = slot * kBeams; row < (slot + 1) * kBeams; ++row) {
                std::vector<float> next(kWords, kNan);
                if (slot >= 0) {
                    const auto own = cached.begin() + row * kPositions;
                    own[steps[slot]] = inputs[row];
                    next = model_(requestIn_[slot], Words(own, own + steps[slot] + 1));
                }
                rows.insert(rows.end(), next.begin(), next.end());
            }
        }
        cache.SetData(cached.data(), cache.unitNum);
        if (!dropsRows_) return logits.SetData(rows.data(), logits.unitNum), stepAll();
        const XTensor given = TensorOf({std::ssize(slots)}, slots, cache.devID, X_INT64);
        search.Step(TensorOf({std::ssize(slots) * kBeams, kWords}, rows, cache.devID), {.slots = &given});
        search.ReorderCaches({&cache}, 1);
    }

    Model model_ = RandomModel(kWords, 5);
    std::vector<int> requestIn_;
    bool dropsRows_;
    std::mt19937_64 random_{2};
};

XTensor SomeBias(int devID) { return TensorOf({kWords}, RandomModel(kWords, 8)(0, {}), devID); }

void ExpectAsAlone(const Results& results, const std::vector<BeamSearchSentence>& requests,
                   const BeamSearchOptions& options, int devID) {
    int found = 0;
    for (int i = 0; i < std::ssize(requests); ++i) {
        SCOPED_TRACE(MakeMessage("request ", i));
        ExpectSame(results[i], Service(1, devID, options, false).Serve({&requests[i], 1}, i)[0]);
        found += results[i].empty() ? 0 : 1;
    }
    EXPECT_GT(found, std::ssize(requests) * 3 / 4);
}

TEST_P(BeamSearchServingTest, ASentenceGetsWhatItWouldAlone) {
    const XTensor own = SomeBias(devID);
    const XTensor usual = TensorOf({kWords}, RandomModel(kWords, 9)(0, {}), -1, X_BFLOAT16);
    const std::vector<BeamSearchSentence> requests = RandomRequests(own);
    for (const bool dropsRows : {false, true}) {
        BeamSearchOptions options = ServiceOptions();
        if (dropsRows) options.minLength = 0, options.logitBias = &usual;
        ExpectAsAlone(Service(4, devID, options, dropsRows).Serve(requests), requests, options, devID);
    }
}

TEST_P(BeamSearchServingTest, AdmitGivesWhatABatchDoes) {
    const XTensor bias = SomeBias(-1);
    const BeamSearchSentence one{{7, 8}, {9}, 9, 6, {{{3, 4}}}, {1, 2}, {{9, 10}, {8, 9, 11}}, &bias};
    const Case c{1,
                 kWords,
                 RandomModel(kWords, 1),
                 ServiceOptions(),
                 {{one.prefix},
                  {9},
                  {one.prompt},
                  {6},
                  {one.requiredPhrases},
                  {one.bannedWords},
                  {one.bannedSequences},
                  &bias}};
    Decoder decoder({1, kWords, c.model, c.options}, devID);
    decoder.search.Admit(0, one);
    EXPECT_EQ(IntegersOf(decoder.search.Words()), Words(kBeams, 8));
    EXPECT_EQ(ExpectMatchesPlainBeam(c, decoder.Run()), 1);
}

TEST(BeamSearchServingGraphTest, OneCapturedStepServesAStream) {
    KBEST_NEED_GPU();
    const XTensor bias = SomeBias(0);
    const std::vector<BeamSearchSentence> requests = RandomRequests(bias);
    BeamSearchOptions options = ServiceOptions();
    options.context.stream = Stream::Create(0);
    Context{}.Synchronize();

    Service unprepared(2, 0, options, false);
    const Graph plain = Graph::Capture(options.context.stream, unprepared.stepAll);
    ExpectRejected([&] { unprepared.search.Admit(0, {.requiredPhrases = {{{1}}}}); },
                   "a step was captured in a graph before any sentence had phrases");

    options.reserve = {true, true, true};
    Service service(4, 0, options, false);
    const Graph graph = Graph::Capture(options.context.stream, service.stepAll);
    service.stepAll = [&] { graph.Launch(); };
    ExpectAsAlone(service.Serve(requests), requests, ServiceOptions(), 0);
}

TEST_P(BeamSearchServingTest, ABadSlotChangesNothing) {
    const Case c = BusyCase(2);
    Decoder decoder(c, devID);
    decoder.Step();
    BeamSearch& search = decoder.search;
    for (const std::int64_t slot : {-1, 2}) {
        const std::string message = MakeMessage("the slot is ", slot, " but must be in [0, 1]");
        ExpectRejected([&] { search.Admit(slot); }, message);
        ExpectRejected([&] { std::ignore = search.Take(slot); }, message);
    }
    ExpectRejected([&] { search.Admit(0, {.maxLength = 13}); }, "maxLength is 13 but must be in [0, 12]");
    ExpectRejected([&] { search.Admit(0, {.requiredPhrases = {{{11}}}}); }, "requiredPhrases[0][0] holds 11");

    for (const Words& bad : {Words{0, 2}, Words{1, 1}, Words{-2, 0}}) {
        const XTensor slots = TensorOf({2}, bad, devID, X_INT);
        const auto step = [&] {
            search.Step(decoder.logits, {.slots = &slots});
            std::ignore = search.IsDone();
        };
        EXPECT_EQ(FaultThrownBy(step), (Fault{"BeamSearch", "slots", kFaultIndex, 0}));
        EXPECT_EQ(IntegersOf(search.StepCounts()), Words(2, 1));
    }
    ExpectSame(decoder.Run(), Decoder(c, devID).Run());
}

TEST_P(BeamSearchServingTest, BadDataStaysWithItsSentence) {
    BeamSearch search(2, 2, devID, {.beams = 1, .maxLength = 1});
    const auto step = [&] { search.Step(TensorOf({2, 2}, Numbers{0, 1, kNan, 0}, devID)); };
    const Fault fault{"BeamSearch", "logits", kFaultScore, 1};
    EXPECT_EQ(FaultThrownBy(step), devID < 0 ? std::optional(fault) : std::nullopt);
    EXPECT_EQ(search.Take(0).at(0).words, Words{1});
    EXPECT_EQ(FaultThrownBy([&] { std::ignore = search.Take(1); }),
              devID < 0 ? std::nullopt : std::optional(fault));
    EXPECT_EQ(IntegersOf(search.Status()), (Words{kFaultNone, kFaultScore}));
    search.Admit(1);
    EXPECT_EQ(IntegersOf(search.Status()), Words(2, kFaultNone));
    EXPECT_FALSE(search.IsDone());
}

TEST_P(BeamSearchServingTest, StableWordsBeginTheBestHypothesis) {
    constexpr std::int64_t kRoom = 12;
    const Case c = BusyCase(20);
    const Results results = Decoder(c, devID).Run();
    Decoder decoder(c, devID);
    XTensor words = Marked({c.sentences, kBeams, kRoom}, X_INT64, devID);
    XTensor stable = Marked({c.sentences}, X_INT, devID);
    Words before(c.sentences);
    std::int64_t streamedEarly = 0;
    while (!decoder.search.IsDone()) {
        decoder.Step();
        decoder.search.CopyLiveWords(words, stable);
        const Words live = IntegersOf(words);
        const Words lengths = IntegersOf(stable);
        const Words done = IntegersOf(decoder.search.DoneFlags());
        const Numbers scores = NumbersOf(decoder.search.Scores());
        for (std::int64_t row = 0; row < std::int64_t{c.sentences} * kBeams; ++row) {
            const std::int64_t sentence = row / kBeams;
            const Words& best = results[sentence].at(0).words;
            Words expected = scores[row] > kNever ? decoder.Beams()[row] : Words{};
            if (done[sentence] != 0 && row % kBeams == 0) expected = best;
            expected.resize(kRoom, c.options.padWord);
            ASSERT_EQ(Words(&live[row * kRoom], &live[row * kRoom] + kRoom), expected) << "row " << row;
            if (row % kBeams != 0) continue;
            ASSERT_TRUE(lengths[sentence] >= before[sentence] && lengths[sentence] <= std::ssize(best));
            EXPECT_TRUE(std::equal(best.begin(), best.begin() + lengths[sentence], expected.begin()));
            EXPECT_TRUE(done[sentence] == 0 || lengths[sentence] == std::ssize(best));
            streamedEarly += done[sentence] == 0 ? lengths[sentence] - before[sentence] : 0;
        }
        before = lengths;
    }
    EXPECT_GT(streamedEarly, c.sentences);

    XTensor first = Marked({c.sentences, kBeams, 1}, X_INT, devID);
    decoder.search.CopyLiveWords(first, stable);
    EXPECT_EQ(IntegersOf(first)[0], results[0][0].words[0]);
}

}  // namespace kbest::test::searching::serving_test
