// Sample's bias, bans and penalties, its forms of input, and the model's own log-probabilities.
#include <cmath>
#include <numeric>

#include "support/contexts.h"
#include "support/devices.h"
#include "support/logits.h"

namespace kbest::test::logits::sample_rules_test {

using testing::Each;
using testing::ElementsAre;
using Words = std::vector<std::int64_t>;

using SampleWordRulesTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(SampleWordRulesTest);

// Logits with every rule, each for all rows or for each.
struct Ruled {
    static constexpr int kRows = 6;

    Ruled(int myWords, TENSOR_DATA_TYPE type, bool isShared, int devID)
        : words(myWords), lists(isShared ? 1 : kRows) {
        Random random(words);
        values = MakeLogits(kRows, words, Kind::Bell, random);
        RoundTo(type, values);
        biases = MakeLogits(lists, words, Kind::Bell, random);
        // Word 0 is never ruled out.
        for (int i = 0; i < lists * 4; ++i) bans.push_back(random.Pick({-1, 1 + random.Below(words - 1)}));
        for (int i = 0; i < lists * 700; ++i)
            repeats.push_back(random.Pick({-1, random.Below(5), random.Below(words)}));
        for (int i = 0; i < lists * ((words + 31) / 32); ++i)
            masks.push_back(static_cast<std::int64_t>(random.Bits() >> 32 | 1));
        const auto upload = [&](const auto& items, TENSOR_DATA_TYPE itemType) {
            const std::int64_t length = std::ssize(items) / lists;
            return Scattered(
                TensorOf(isShared ? Shape{length} : Shape{kRows, length}, items, devID, itemType), 1);
        };
        logits = TensorOf({kRows, words}, values, devID, type);
        bias = upload(biases, X_FLOAT);
        banned = upload(bans, X_INT64);
        repeated = upload(repeats, X_INT);
        allowed = upload(masks, X_INT);
    }

    // The logits that those rules of `options` leave.
    [[nodiscard]] std::vector<float> Apply(const SampleOptions& options) const {
        std::vector<float> result = values;
        for (int row = 0; row < kRows; ++row) {
            const auto own = [&](const auto& items) {
                return std::span(items).subspan(row % lists * (items.size() / lists), items.size() / lists);
            };
            for (int word = 0; word < words; ++word) {
                float& x = result[row * words + word];
                if (options.logitBias != nullptr) x += own(biases)[word];
                const auto count = static_cast<float>(std::ranges::count(own(repeats), word));
                if (options.repeatedWords != nullptr && count > 0) {
                    x = x > 0 ? x / options.repetitionPenalty : x * options.repetitionPenalty;
                    x = x - options.presencePenalty - options.frequencyPenalty * count;
                }
                if (options.bannedWords != nullptr && std::ranges::count(own(bans), word) > 0) x = -kInf;
                if (options.allowedWords != nullptr && (own(masks)[word / 32] >> word % 32 & 1) == 0)
                    x = -kInf;
            }
        }
        return result;
    }

    // Bit i of `rules` turns one of the four on. The penalties are powers of two, so that no product rounds.
    [[nodiscard]] SampleOptions With(unsigned rules, SampleOptions options) const {
        if ((rules & 1) != 0) options.logitBias = &bias;
        if ((rules & 2) != 0) options.bannedWords = &banned;
        if ((rules & 4) != 0) options.allowedWords = &allowed;
        if ((rules & 8) == 0) return options;
        options.repeatedWords = &repeated;
        options.repetitionPenalty = 2;
        options.presencePenalty = 0.5F;
        options.frequencyPenalty = -0x1p-6F;
        return options;
    }

    int words, lists;
    std::vector<float> values, biases;
    Words bans, repeats, masks;
    XTensor logits, bias, banned, repeated, allowed;
};

TEST_P(SampleWordRulesTest, DrawsAsFromLogitsWithTheRulesApplied) {
    int turn = 0;
    for (const int words : {7, 100, 4099}) {
        for (unsigned rules = 1; rules < 16; ++rules, ++turn) {
            const Ruled c(words, kFloatTypes[turn % 3], turn % 4 == 0, devID);
            const XTensor applied = TensorOf({Ruled::kRows, words}, c.Apply(c.With(rules, {})), devID);
            for (const SampleOptions& plain :
                 {SampleOptions{.seed = turn}, {.topK = 20, .topP = 0.9F, .seed = turn}}) {
                const SampleResult found = Sample(c.logits, c.With(rules, plain));
                const SampleResult expected = Sample(applied, plain);
                EXPECT_EQ(IntegersOf(found.words), IntegersOf(expected.words))
                    << words << " words, rules " << rules;
                EXPECT_TRUE(HaveSameBits(found.logProbs, expected.logProbs))
                    << words << " words, rules " << rules;
            }
        }
    }
}

TEST_P(SampleWordRulesTest, AdjustsTheLogitsWithoutADraw) {
    for (unsigned rules = 0; rules < 16; ++rules) {
        const Ruled c(4099, kFloatTypes[rules % 3], rules % 5 == 0, devID);
        const SampleOptions options = c.With(rules, {});
        XTensor adjusted = Marked({Ruled::kRows, c.words}, X_FLOAT, devID);
        detail::AdjustLogits(c.logits, adjusted, options);
        EXPECT_TRUE(HaveSameBits(adjusted, TensorOf({Ruled::kRows, c.words}, c.Apply(options), devID)))
            << "rules " << rules;
    }
}

TEST_P(SampleWordRulesTest, AdjustingSkipsWordsOutsideTheRow) {
    const XTensor logits = TensorOf({3}, Numbers{1, 2, 3}, devID);
    const XTensor banned = TensorOf({3}, Words{-40, 0, 3}, devID, X_INT64);
    const XTensor repeated = TensorOf({3}, Words{-2, 2, 900}, devID, X_INT64);
    XTensor adjusted = Marked({3}, X_FLOAT, devID);
    const SampleOptions options{.bannedWords = &banned, .repeatedWords = &repeated, .presencePenalty = 8};
    detail::AdjustLogits(logits, adjusted, options);
    EXPECT_NO_THROW(options.context.Synchronize());
    EXPECT_TRUE(HaveSameBits(adjusted, TensorOf({3}, Numbers{-kInf, 2, -5}, devID)));
    XTensor wide = Marked({3, 2}, X_FLOAT, devID);
    EXPECT_REFUSED(detail::AdjustLogits(logits, SelectView(wide, 1, 0), options), "must be contiguous");
}

TEST_P(SampleWordRulesTest, GivesTheModelsOwnLogProbabilities) {
    for (const auto& [words, n] : {std::pair{7, 7}, {100, 0}, {4099, 5}, {4099, 300}}) {
        const Ruled c(words, X_FLOAT16, false, devID);
        SampleOptions options = c.With(15, {.temperature = 0.5F, .topK = 3, .seed = 1});
        const Words expected = IntegersOf(Sample(c.logits, options).words);
        XTensor drawn = Marked({Ruled::kRows}, X_INT, devID);
        XTensor ofDrawn = Marked({Ruled::kRows}, X_FLOAT, devID);
        XTensor ofBest = Marked({Ruled::kRows, n}, X_FLOAT, devID);
        XTensor best = Marked({Ruled::kRows, n}, X_INT64, devID);
        options.modelLogProbs = &ofDrawn;
        options.bestLogProbs = &ofBest;
        options.bestWords = &best;
        RunInOwnContext(devID, SampleScratchBytes(c.logits, options), [&](const Context& context) {
            SampleOptions own = options;
            own.context = context;
            Sample(c.logits, drawn, own);
        });

        EXPECT_EQ(IntegersOf(drawn), expected);
        const Words bestWords = IntegersOf(best);
        EXPECT_EQ(bestWords, IntegersOf(TopK(c.logits, 1, n).index));
        for (int row = 0; row < Ruled::kRows; ++row) {
            const std::span x = std::span(c.values).subspan(std::size_t{1} * row * words, words);
            const double sum =
                std::accumulate(x.begin(), x.end(), 0.0, [](double a, double b) { return a + std::exp(b); });
            EXPECT_NEAR(ofDrawn.Get1D(row), x[expected[row]] - std::log(sum), 1e-5);
            for (int i = 0; i < n; ++i)
                EXPECT_NEAR(ofBest.Get2D(row, i), x[bestWords[row * n + i]] - std::log(sum), 1e-5);
        }
    }
}

TEST_P(SampleWordRulesTest, TheRepetitionPenaltyIsOnLogits) {
    const XTensor seen = TensorOf({1}, Words{0}, devID, X_INT);
    const SampleResult result = Sample(TensorOf({1, 3}, Numbers{-5, -5.2, -9}, devID),
                                       {.temperature = 0, .repeatedWords = &seen, .repetitionPenalty = 2});
    EXPECT_THAT(IntegersOf(result.words), ElementsAre(1));
}

TEST_P(SampleWordRulesTest, EachRowMayHaveItsOwnPenalties) {
    const XTensor logits = TensorOf({5, 2}, Numbers{4, 3, 4, 3, 4, 3, 4, 3, 4, 3}, devID);
    const XTensor seen = TensorOf({2}, Words{0, 0}, devID, X_INT);
    const XTensor repetitions = TensorOf({5}, Words{1, 2, 1, 1, 0}, devID, X_INT64);
    const XTensor presences = TensorOf({5}, Numbers{0.6, 0, 1.5, 0, 0}, devID, X_DOUBLE);
    const XTensor frequencies = TensorOf({5}, Numbers{0, 0, 0, 0.6, 0}, devID);
    XTensor drawn = Marked({5}, X_INT, devID);
    const SampleOptions options{.temperature = 0,
                                .repeatedWords = &seen,
                                .repetitionPenalties = &repetitions,
                                .presencePenalties = &presences,
                                .frequencyPenalties = &frequencies};
    EXPECT_EQ(FaultOf(devID, [&] { Sample(logits, drawn, options); }),
              (Fault{"Sample", "repetitionPenalties", kFaultSetting, 4}));
    EXPECT_THAT(IntegersOf(drawn), ElementsAre(0, 1, 1, 1, 0));
}

TEST_P(SampleWordRulesTest, ReportsBadWordsAndRowsWithNoWordLeft) {
    const XTensor logits = TensorOf({2, 2}, Numbers{1, 2, 1, 2}, devID);
    const XTensor outside = TensorOf({2, 1}, Words{0, 2}, devID, X_INT);
    const XTensor masks = TensorOf({2, 1}, Words{1, 4}, devID, X_INT);
    XTensor drawn = Marked({2}, X_INT, devID);
    const auto faultWith = [&](const SampleOptions& options) {
        return FaultOf(devID, [&] { Sample(logits, drawn, options); });
    };
    EXPECT_EQ(faultWith({.bannedWords = &outside}), (Fault{"Sample", "bannedWords", kFaultIndex, 1}));
    EXPECT_EQ(faultWith({.repeatedWords = &outside, .presencePenalty = 1}),
              (Fault{"Sample", "repeatedWords", kFaultIndex, 1}));
    EXPECT_EQ(faultWith({.allowedWords = &masks}), (Fault{"Sample", "logits", kFaultScore, 1}));
    EXPECT_EQ(IntegersOf(drawn)[0], 0);
    EXPECT_REFUSED(Sample(logits, {.presencePenalty = 1}),
                   "presencePenalty is given but there are no repeatedWords");
    EXPECT_REFUSED(Sample(MakeTensor({2, 33}, X_FLOAT, devID), {.allowedWords = &masks}), "allowedWords");
}

TEST_P(SampleWordRulesTest, TakesTheSettingsOfOtherLibraries) {
    const XTensor row = TensorOf({3}, Numbers{1, 3, 2}, devID);
    const XTensor rows = WrapStrided(row.data, {50, 3}, {0, 1}, X_FLOAT, devID);
    EXPECT_THAT(IntegersOf(Sample(rows, {.topP = 0}).words), Each(1));
    EXPECT_EQ(IntegersOf(Sample(rows, {.topK = -1, .seed = 1}).words),
              IntegersOf(Sample(rows, {.seed = 1}).words));

    const SampleResult one = Sample(row, {.topP = 0});
    EXPECT_EQ(one.words.order, 0);
    EXPECT_THAT(IntegersOf(one.words), ElementsAre(1));

    const XTensor flat = Marked({2, 5000}, X_FLOAT, devID);
    const std::vector<std::uint64_t> numbers{3, std::uint64_t{1} << 63};
    const XTensor seeds = TensorOf({2}, numbers, devID, X_UINT64);
    const auto alone = [&](std::uint64_t seed) {
        return IntegersOf(Sample(SelectView(flat, 0, 0), {.seed = seed}).words)[0];
    };
    EXPECT_THAT(IntegersOf(Sample(flat, {.seeds = &seeds}).words),
                ElementsAre(alone(numbers[0]), alone(numbers[1])));
}

}  // namespace kbest::test::logits::sample_rules_test
