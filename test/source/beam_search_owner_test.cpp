// What a search owns: its bad data, the order of its own work, and memory that follows that work.
#include <thread>

#include "support/devices.h"
#include "support/logits.h"

namespace kbest::test::logits::beam_search_owner_test {

using testing::ElementsAre;

constexpr int kSentences = 3;
constexpr int kWords = 4;

class BeamSearchOwnerTest : public DeviceTest {
protected:
    [[nodiscard]] BeamSearch NewSearch(const Context& context = {}) const {
        return {kSentences, kWords, devID, {.beams = 1, .maxLength = 3, .context = context}};
    }

    // The best word is 3, unless the sentence is among the bad ones.
    [[nodiscard]] XTensor Logits(std::initializer_list<int> badSentences = {}) const {
        std::vector<float> values(kSentences * kWords);
        for (int i = 0; i < kSentences * kWords; ++i) values[i] = static_cast<float>(i % kWords);
        for (const int sentence : badSentences) values[sentence * kWords + 1] = kNan;
        return TensorOf({kSentences, kWords}, values, devID);
    }

    // On the CPU the step reports it. On a GPU the next wait does, after `between`.
    void ExpectBadStep(
        BeamSearch& search, const XTensor& logits, int sentence,
        const std::function<void()>& between = [] {}) const {
        const std::optional<Fault> none;
        const std::optional expected = Fault{"BeamSearch", "logits", kFaultScore, sentence};
        EXPECT_EQ(FaultThrownBy([&] { search.Step(logits); }), devID < 0 ? expected : none);
        between();
        EXPECT_EQ(FaultThrownBy([&] { std::ignore = search.IsDone(); }), devID < 0 ? none : expected);
        EXPECT_NO_THROW(std::ignore = search.Results());
    }
};
KBEST_TEST_ON_ALL_DEVICES(BeamSearchOwnerTest);

TEST_P(BeamSearchOwnerTest, ItAloneReportsItsBadSentence) {
    BeamSearch a = NewSearch();
    BeamSearch b = NewSearch();
    ExpectBadStep(a, Logits({1, 2}), 1, [&] {
        b.Step(Logits());
        EXPECT_FALSE(b.IsDone());
        EXPECT_NO_THROW(Context{}.Synchronize());
    });
    EXPECT_THAT(IntegersOf(a.Status()), ElementsAre(kFaultNone, kFaultScore, kFaultScore));
    EXPECT_THAT(IntegersOf(b.Status()), testing::Each(kFaultNone));

    for (int step = 1; step < 3; ++step) a.Step(Logits({1}));  // a sentence that is done has no logits
    EXPECT_TRUE(a.IsDone());
    EXPECT_THAT(a.Results().at(0).at(0).words, ElementsAre(3, 3, 3));
    EXPECT_THAT(IntegersOf(a.Status()), ElementsAre(kFaultNone, kFaultScore, kFaultScore));
}

TEST_P(BeamSearchOwnerTest, EachBadStepIsReported) {
    BeamSearch search = NewSearch();
    ExpectBadStep(search, Logits({2}), 2);
    ExpectBadStep(search, Logits({0}), 0);
    EXPECT_THAT(IntegersOf(search.Status()), ElementsAre(kFaultScore, kFaultNone, kFaultScore));
}

TEST_P(BeamSearchOwnerTest, TheReportFollowsItToAnotherThreadAndStream) {
    BeamSearch search = NewSearch({.stream = Stream::Create(devID)});
    const XTensor logits = Logits({2});
    std::vector<std::optional<Fault>> reports;
    std::thread([&] { reports.push_back(FaultThrownBy([&] { search.Step(logits); })); }).join();
    search.SetContext({.stream = Stream::Create(devID)});
    reports.push_back(FaultThrownBy([&] { std::ignore = search.Results(); }));
    EXPECT_THAT(reports,
                testing::UnorderedElementsAre(std::nullopt, Fault{"BeamSearch", "logits", kFaultScore, 2}));
    EXPECT_EQ(search.Status().GetInt(2), kFaultScore);
}

TEST_P(BeamSearchOwnerTest, ResetIsACleanStart) {
    BeamSearch search = NewSearch();
    FaultThrownBy([&] { search.Step(Logits({0})); });
    search.Reset();
    EXPECT_FALSE(search.IsDone());
    for (int step = 0; step < 3; ++step) search.Step(Logits());
    EXPECT_THAT(search.Results().at(0).at(0).words, ElementsAre(3, 3, 3));
    EXPECT_THAT(IntegersOf(search.Status()), testing::Each(kFaultNone));
}

TEST_P(BeamSearchOwnerTest, AStepWithAStatusReportsOnlyThere) {
    BeamSearch search = NewSearch();
    XTensor status = MakeTensor({kSentences}, X_INT64, devID);
    search.Step(Logits({1}), status);
    EXPECT_THAT(IntegersOf(status), ElementsAre(kFaultNone, kFaultScore, kFaultNone));
    search.Step(Logits({1, 2}), status);
    EXPECT_THAT(IntegersOf(status), ElementsAre(kFaultNone, kFaultNone, kFaultScore));
    EXPECT_FALSE(search.IsDone());
    EXPECT_THAT(IntegersOf(search.Status()), ElementsAre(kFaultNone, kFaultScore, kFaultScore));

    ExpectInvalid([&] { search.Step(Logits(), MakeTensor({2}, X_INT, devID)); },
                  "BeamSearch: the status output");
    EXPECT_EQ(search.StepCounts().GetInt(0), 2);
}

TEST_P(BeamSearchOwnerTest, ItsStepsKeepTheirOrderAcrossStreams) {
    constexpr int kSteps = 200;
    const XTensor logits = Logits();
    const Context contexts[] = {{.stream = Stream::Create(devID)}, {.stream = Stream::Create(devID)}};
    BeamSearch search(kSentences, kWords, devID, {.beams = 1, .maxLength = kSteps});
    for (int step = 0; step < kSteps; ++step) {
        search.SetContext(contexts[step % 2]);
        search.Step(logits);
    }
    search.SetContext(contexts[0]);
    EXPECT_EQ(search.Results().at(2).at(0).words, std::vector<std::int64_t>(kSteps, 3));
}

TEST_P(BeamSearchOwnerTest, ManyEndWordsNeedNoMoreCandidatesThanAFew) {
    const XTensor logits = MakeTensor({4, 32000}, X_FLOAT, devID);
    const auto scratchFor = [&](int endWords) {
        BeamSearchOptions options{.beams = 4};
        for (int word = 0; word < endWords; ++word) options.endWords.push_back(word);
        return BeamSearch(1, 32000, devID, options).ScratchBytes(logits);
    };
    EXPECT_LE(scratchFor(10000), scratchFor(7));
}

TEST_P(BeamSearchOwnerTest, TheSizeInItsHeaderFitsAndALargerOneIsRefused) {
    BeamSearchOptions options{
        .beams = 8, .maxLength = 16384, .repetitionPenalty = 1.2F, .noRepeatNgramSize = 3};
    XMem pool(devID, FREE_ON_THE_FLY);
    options.context.mem = &pool;
    EXPECT_FALSE(BeamSearch(256, 256000, devID, options).IsDone());
    options.maxLength *= 2;
    ExpectInvalid([&] { BeamSearch(256, 256000, devID, options); },
                  "BeamSearch: ", MakeMessage(kMaxBeamSearchBytes));
}

}  // namespace kbest::test::logits::beam_search_owner_test
