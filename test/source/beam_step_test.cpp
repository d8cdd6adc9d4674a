// BeamStep's results, over sizes, data and options.
#include <omp.h>

#include <numeric>

#include "support/beam_case.h"
#include "support/devices.h"
#include "support/vector_targets.h"

namespace kbest::test::logits::beam_step_test {

using testing::ElementsAre;
using testing::FloatNear;

enum Option : std::uint8_t {
    kLogProbs,
    kTemperature,
    kBias,
    kBanned,
    kRepeated,
    kForced,
    kFinished,
    kAllowed,
    kOptions
};

// Lists that matter: they hold the rows' best words, with other words, repeats and gaps among them.
Lists<std::int64_t> TellingLists(BeamCase& c) {
    const TENSOR_DATA_TYPE type = c.words <= 128 ? X_INT8 : c.random.Pick({X_INT, X_INT64});
    Lists<std::int64_t> lists{.rowAxes = c.random.Below(3), .items = {}, .type = type};
    const int length = c.random.Pick({1, 5, 32, 33, 100});
    std::vector<int> order(c.words);
    std::iota(order.begin(), order.end(), 0);
    const int best = std::min(c.words, length);
    for (int list = 0; list < c.Rows(lists.rowAxes); ++list) {
        const float* row = &c.Logit(0, lists.rowAxes == 1 ? list * c.beams : list, 0);
        std::ranges::partial_sort(order, order.begin() + best, std::greater(), [&](int i) { return row[i]; });
        for (int i = 0; i < length; ++i) {
            lists.items.push_back(
                c.random.Pick({order[i % best], order[c.random.Below(best)], c.random.Below(c.words), -1}));
        }
    }
    return lists;
}

void AddBias(BeamCase& c) {
    c.bias = {.rowAxes = c.random.Below(3), .items = {}, .type = kFloatTypes[c.random.Below(3)]};
    c.bias.items = MakeLogits(c.Rows(c.bias.rowAxes), c.words, Kind::Bell, c.random);
    for (float& bias : c.bias.items) bias = bias < -1.5F ? -kInf : bias;
    RoundTo(c.bias.type, c.bias.items);
}

// Each mask allows all words, half of them, a few or none. It may be longer than it need be.
void AddMasks(BeamCase& c) {
    c.allowed = {.rowAxes = c.random.Below(3), .items = {}, .type = c.random.Pick({X_INT, X_UINT32})};
    const int entries = (c.words + 31) / 32 + c.random.Pick({0, 0, 3});
    for (int mask = 0; mask < c.Rows(c.allowed.rowAxes); ++mask) {
        const int halvings = c.random.Pick({0, 1, 1, 3, 7, 7, 40});
        for (int i = 0; i < entries; ++i) {
            std::uint64_t bits = 0xFFFFFFFF;
            for (int halving = 0; halving < halvings; ++halving) bits &= c.random.Bits();
            c.allowed.items.push_back(static_cast<std::int64_t>(bits));
        }
    }
}

// Bit i of `options` turns Option i on.
void AddOptions(BeamCase& c, unsigned options) {
    const auto has = [options](Option option) { return (options >> option & 1) != 0; };
    c.numbers.isLogProbs = has(kLogProbs);
    if (has(kTemperature)) c.numbers.temperature = c.random.Pick({0.05F, 0.7F, 3.0F});
    if (has(kBias)) AddBias(c);
    if (has(kBanned)) c.banned = TellingLists(c);
    if (has(kAllowed)) AddMasks(c);
    if (has(kRepeated)) {
        c.repeated = TellingLists(c);
        c.numbers.repetitionPenalty = c.random.Pick({0.25F, 0.9F, 1.3F, 4.0F});
    }
    for (int sentence = 0; has(kForced) && sentence < c.sentences; ++sentence) {
        const auto listedIn = [&](const Lists<std::int64_t>& lists) {
            return lists.items.empty() ? c.words - 1 : c.ListOf(lists, sentence, 0)[0];
        };
        c.forced.items.push_back(c.random.Pick<std::int64_t>(
            {-1, -1, c.random.Below(c.words), listedIn(c.banned), listedIn(c.repeated)}));
    }
    if (has(kFinished)) {
        c.finished.type = c.random.Pick({X_INT8, X_INT, X_INT64});
        for (int row = 0; row < c.Rows(2); ++row) c.finished.items.push_back(c.random.Pick({0, 0, 0, 1, -5}));
        c.numbers.padWord = c.random.Pick({0, c.words - 1, c.random.Below(c.words)});
    }
}

class BeamStepTest : public DeviceTest {
protected:
    // Checks each k that fits, and that each result starts with the one before, bit for bit. `ks` ascend.
    void Check(const BeamCase& c, std::initializer_list<int> ks,
               const std::optional<Fault>& fault = {}) const {
        const BeamReference reference(c);
        const BeamTensors tensors(c, devID);
        BeamOutput before;
        int kBefore = 0;
        for (const int wanted : ks) {
            const int k = std::min(wanted, c.beams * c.words);
            if (k <= kBefore) continue;
            const BeamOutput output = tensors.Run(k, fault);
            ASSERT_TRUE(reference.Accepts(output, k));
            for (int s = 0; s < c.sentences; ++s) {
                ASSERT_TRUE(output.Part(s * k, kBefore) == before.Part(s * kBefore, kBefore))
                    << "k " << k << " and k " << kBefore << " differ, with " << c.words << " words";
            }
            before = output;
            kBefore = k;
        }
    }

    static constexpr int kAll = std::numeric_limits<int>::max();
};
KBEST_TEST_ON_ALL_DEVICES(BeamStepTest);

TEST_P(BeamStepTest, GivesTheBestContinuationsOfASmallCase) {
    BeamCase c(1, 2, 3);
    c.logits = {std::log(1.0F), std::log(7.0F), std::log(2.0F),
                std::log(5.0F), std::log(1.0F), std::log(4.0F)};
    c.beamScores = {std::log(0.4F), std::log(0.6F)};
    const BeamOutput output = BeamTensors(c, devID).Run(4);
    EXPECT_THAT(output.parents, ElementsAre(1, 0, 1, 0));
    EXPECT_THAT(output.words, ElementsAre(0, 1, 2, 2));
    const auto logOf = [](float p) { return FloatNear(std::log(p), 1e-6F); };
    EXPECT_THAT(output.scores, ElementsAre(logOf(0.3F), logOf(0.28F), logOf(0.24F), logOf(0.08F)));
}

TEST_P(BeamStepTest, TakesEveryVocabularyAndType) {
    for (const int words :
         {1,    2,    3,    7,    31,   32,   33,   63,   64,   65,   255,  511,  512,  513,
          1023, 1024, 1025, 1031, 2047, 2048, 2049, 2055, 3072, 4099, 8191, 8192, 8193, 32771}) {
        for (const TENSOR_DATA_TYPE type : kFloatTypes) {
            Check(BeamCase(2, 3, words, Kind::Bell, type, words), {1, 6, 200});
            Check(BeamCase(1, 2, words, Kind::Last, type, words), {4, 40});
        }
    }
}

TEST_P(BeamStepTest, TakesALargeVocabulary) {
    for (const TENSOR_DATA_TYPE type : kFloatTypes)
        Check(BeamCase(1, 3, 250000, Kind::Bell, type), {6, 128, 1000});
    Check(BeamCase(1, 2, 250001, Kind::Equal), {4, 128, 129});
    BeamCase c(1, 5, 250007, Kind::Ascending, X_FLOAT16);
    AddOptions(c, 1 << kBanned | 1 << kRepeated);
    Check(c, {10, 128});
}

// A GPU joins 256 chunks' sums at a time, and rescales the total when a later round raises the maximum.
TEST_P(BeamStepTest, NormalisesRowsOfSeveralRoundsOfChunks) {
    for (const Kind kind : {Kind::Bell, Kind::Ascending, Kind::Last}) {
        for (const int words : {262145, 600001}) Check(BeamCase(1, 2, words, kind), {4, 129});
    }
}

TEST_P(BeamStepTest, TakesAnyNumberOfBeams) {
    for (const int beams : {1, 2, 5, 8, 9, 31, 32, 33, 64, 129, 300, 1024, 1025, 2500}) {
        for (const int words : {1, 5, beams <= 300 ? 1100 : 40}) {
            Check(BeamCase(beams <= 33 ? 3 : 1, beams, words, Kind::Bell, X_FLOAT, beams),
                  {1, 128, 2 * beams + 128});
        }
        Check(BeamCase(2, beams, 3, Kind::Equal), {2, 128, kAll});
    }
}

TEST_P(BeamStepTest, TakesAnyNumberOfSentences) {
    for (const int sentences : {131, 200, 700}) Check(BeamCase(sentences, 2, 150, Kind::Ties), {4, 128, 129});
    Check(BeamCase(300, 1, 2100), {8});
    Check(BeamCase(70000, 1, 2), {2});
}

TEST_P(BeamStepTest, TakesAnyK) {
    for (const int words : {40, 1500, 9001}) {
        Check(
            BeamCase(2, 4, words),
            {1,   2, 3, 31, 32, 33, 63, 64, 65, 127, 128, 129, 159, 257, 640, 641, 1025, 5000, 4 * words - 1,
             kAll});
    }
}

TEST_P(BeamStepTest, TakesUnkindData) {
    for (const Kind kind : kKinds) {
        SCOPED_TRACE(MakeMessage("kind ", kind));
        for (const TENSOR_DATA_TYPE type : kFloatTypes) {
            BeamCase c(1, 4, 9001, kind, type);
            Check(c, {1, 8, 33, 128, 129});
            c.numbers.isLogProbs = true;
            std::ranges::fill(c.beamScores, -3.0F);
            Check(c, {8, 128, 700});
        }
        Check(BeamCase(1, 40, 5000, kind), {2, 80, 128});
    }
}

// On a GPU a cluster chooses for few sentences, and a lone block for many.
TEST_P(BeamStepTest, TakesManyBeamsWithAnyDataAndOptions) {
    unsigned options = 0;
    for (const Kind kind : kKinds) {
        SCOPED_TRACE(MakeMessage("kind ", kind));
        BeamCase c(1, 200, 4100, kind, X_FLOAT16);
        Check(c, {100, 400, 640});
        AddOptions(c, options = (options + 77) % (1U << kOptions));
        Check(c, {50, 400});
    }
    Check(BeamCase(70, 12, 3100, Kind::Ties), {24, 400});
}

// Such a beam has no word that is plain or ruled out, so the dead beams must fill the rest.
TEST_P(BeamStepTest, TakesBeamsWhoseWordsAreAllPenalised) {
    BeamCase c(1, 300, 1);
    c.repeated = {.rowAxes = 0, .items = {0}, .type = X_INT};
    c.numbers.repetitionPenalty = 1.5F;
    std::fill(c.logits.begin() + 10, c.logits.end(), -kInf);
    Check(c, {12, 20, 30, 100});
}

TEST_P(BeamStepTest, TakesEveryCombinationOfOptions) {
    for (unsigned options = 0; options < 1U << kOptions; ++options) {
        SCOPED_TRACE(MakeMessage("options ", options));
        for (const int words : {11, 2100}) {
            BeamCase c(3, 3, words, kKinds[options % kKinds.size()], kFloatTypes[options % 3], options);
            AddOptions(c, options);
            Check(c, {6, 128, words == 11 ? kAll : 140});
        }
    }
}

TEST_P(BeamStepTest, TakesEachOptionInEachForm) {
    for (int option = 0; option < kOptions; ++option) {
        for (int seed = 0; seed < 12; ++seed) {
            SCOPED_TRACE(MakeMessage("option ", option, ", seed ", seed));
            BeamCase c(2, 2, seed % 4 == 0 ? 100 : 4500, Kind::Bell, kFloatTypes[seed % 3], seed);
            AddOptions(c, 1 << option);
            Check(c, {1, 4, 64, 300});
        }
    }
}

TEST_P(BeamStepTest, BreaksTiesBetweenEqualBeamsByTheLowerOne) {
    BeamCase c(1, 5, 3001);
    for (int beam = 1; beam < 5; ++beam) std::copy_n(&c.Logit(0, 0, 0), c.words, &c.Logit(0, beam, 0));
    std::ranges::fill(c.beamScores, 0.0F);
    Check(c, {7, 200});
    EXPECT_THAT(BeamTensors(c, devID).Run(7).parents, ElementsAre(0, 1, 2, 3, 4, 0, 1));
}

TEST_P(BeamStepTest, TakesAFirstStep) {
    for (const float dead : {-kInf, -1e9F, std::numeric_limits<float>::lowest()}) {
        for (const int words : {3, 50, 5000}) {
            for (const int live : {0, 2, -1}) {
                BeamCase c(1, 4, words);
                for (int beam = 0; beam < 4; ++beam) c.beamScores[beam] = beam == live ? 0 : dead;
                Check(c, {8, 128, 400});
            }
        }
    }
}

TEST_P(BeamStepTest, RanksScoresThatRoundAlikeByTheirLogits) {
    BeamCase c(1, 2, 3000, Kind::Ascending);
    c.beamScores = {-1e9F, -1e9F};
    for (const int k : {3, 200}) {
        const BeamOutput output = BeamTensors(c, devID).Run(k).Part(0, 3);
        EXPECT_THAT(output.scores, testing::Each(-1e9F));
        EXPECT_THAT(output.parents, testing::Each(0));
        EXPECT_THAT(output.words, ElementsAre(2999, 2998, 2997));
    }
}

TEST_P(BeamStepTest, TreatsBothZerosAlike) {
    BeamCase c(1, 2, 1500);
    for (float& logit : c.logits) logit = c.random.Pick({-0.0F, 0.0F, -1.0F});
    c.beamScores = {-0.0F, 0.0F};
    c.numbers.isLogProbs = true;
    Check(c, {20, 128, kAll});
}

TEST_P(BeamStepTest, LosesNothingToHugeOffsets) {
    for (const float offset : {1e4F, -1e6F, 1e30F, -3e38F, 3e38F}) {
        BeamCase c(2, 3, 2500, Kind::Peaked);
        for (float& logit : c.logits) logit += offset;
        Check(c, {6, 200});
    }
    BeamCase steps(1, 2, 5000);
    for (std::size_t i = 0; i < steps.logits.size(); ++i) steps.logits[i] += 500.0F * (i / 700 % 3);
    Check(steps, {4, 128, kAll});
}

TEST_P(BeamStepTest, FillsUpWithRuledOutWords) {
    BeamCase c(3, 3, 2100);
    std::ranges::fill(c.logits, -kInf);
    c.Logit(0, 1, 2099) = c.Logit(0, 1, 2098) = 0;
    c.Logit(2, 0, 1) = c.Logit(2, 2, 1024) = 5;
    Check(c, {1, 5, 128, 2200, kAll});
    const BeamOutput output = BeamTensors(c, devID).Run(4);
    EXPECT_THAT(output.Part(0, 8).parents, ElementsAre(1, 1, 0, 0, 0, 0, 0, 0));
    EXPECT_THAT(output.Part(0, 8).words, ElementsAre(2098, 2099, 0, 1, 0, 1, 2, 3));
}

TEST_P(BeamStepTest, TakesListsOfWholeChunksAndOfAllWords) {
    for (const int listed : {1024, 2990, 3000}) {
        BeamCase c(1, 2, 3000, Kind::Descending);
        c.banned.items.resize(listed);
        std::iota(c.banned.items.begin(), c.banned.items.end(), 0);
        Check(c, {4, 128, 300});
        std::swap(c.banned, c.repeated);
        for (const float penalty : {0.5F, 2.0F}) {
            c.numbers.repetitionPenalty = penalty;
            Check(c, {4, 128, 300});
        }
    }
}

TEST_P(BeamStepTest, APenaltyBelowOneLiftsAPoorWord) {
    BeamCase c(1, 2, 50000);
    c.Logit(0, 1, 31234) = -20;
    c.repeated.items = {31234, 31234};
    c.numbers.repetitionPenalty = 0.01F;
    Check(c, {1, 4});
    EXPECT_THAT(BeamTensors(c, devID).Run(2).words, testing::Each(31234));
}

TEST_P(BeamStepTest, IgnoresTheLogitsOfFinishedBeams) {
    BeamCase c(2, 2, 1500);
    c.finished.items = {1, 0, 1, 1};
    c.numbers.padWord = 1400;
    c.Logit(0, 0, 3) = kNan;
    c.Logit(1, 1, 1400) = kInf;
    c.beamScores = {-1, -1, -3, -2};
    Check(c, {1, 4, 200});
    const BeamOutput output = BeamTensors(c, devID).Run(3).Part(3, 3);
    EXPECT_TRUE(output == (BeamOutput{{-2, -3, -kInf}, {1, 0, 0}, {1400, 1400, 0}}));
}

TEST_P(BeamStepTest, RulesOutAndReportsABadRow) {
    for (const float bad : {kNan, kInf}) {
        for (const int word : {0, 1023, 1500, 3076}) {
            for (const TENSOR_DATA_TYPE type : kFloatTypes) {
                BeamCase c(2, 3, 3077, word == 1500 ? Kind::Masked : Kind::Bell, type);
                c.numbers.isLogProbs = type == X_FLOAT16;
                c.Logit(1, word % 3, word) = bad;
                if (word == 1023) c.banned.items = {word};
                Check(c, {6, kAll}, Fault{"BeamStep", "logits", kFaultScore, 1});
            }
        }
        for (const int isFinished : {0, 1}) {
            BeamCase c(1, 2, 40);
            c.beamScores[0] = bad;
            c.finished.items = {isFinished, 0};
            Check(c, {4, kAll}, Fault{"BeamStep", "beamScores", kFaultScore, 0});
        }
        BeamCase c(1, 2, 40);
        c.bias.items.resize(40);
        c.bias.items[39] = bad;
        Check(c, {4}, Fault{"BeamStep", "logits", kFaultScore, 0});
    }
}

TEST_P(BeamStepTest, IgnoresAndReportsABadWord) {
    for (const std::int64_t bad : {std::int64_t{-2}, std::int64_t{1500}, (std::int64_t{1} << 32) + 1499,
                                   std::numeric_limits<std::int64_t>::min()}) {
        for (const auto& [list, name] : {std::pair{&BeamCase::banned, "bannedWords"},
                                         {&BeamCase::repeated, "repeatedWords"},
                                         {&BeamCase::forced, "forcedWords"}}) {
            BeamCase c(2, 2, 1500, Kind::Ascending);
            if (list == &BeamCase::repeated) c.numbers.repetitionPenalty = 2;
            const Fault fault{"BeamStep", name, kFaultIndex, 1};
            c.*list = {.rowAxes = 1, .items = {1498, bad}, .type = X_INT64};
            Check(c, {4, 200}, fault);
            if (list == &BeamCase::forced) continue;
            // A list this long becomes a mask.
            (c.*list).items.insert((c.*list).items.begin(), 998, 1490);
            Check(c, {4, 200}, fault);
        }
    }
}

TEST_P(BeamStepTest, TakesLongListsOfWords) {
    for (const int length : {256, 257, 3000, 30000}) {
        for (const int rowAxes : {0, 1, 2}) {
            BeamCase c(2, 2, length < 30000 ? 4101 : 32128, Kind::Bell, kFloatTypes[rowAxes]);
            c.numbers.repetitionPenalty = rowAxes == 1 ? 0.5F : 1.5F;
            c.banned.rowAxes = rowAxes;
            c.repeated.rowAxes = 2 - rowAxes;
            for (Lists<std::int64_t>* lists : {&c.banned, &c.repeated}) {
                for (int i = 0; i < c.Rows(lists->rowAxes) * length; ++i)
                    lists->items.push_back(c.random.Below(c.words + 1) - 1);
            }
            Check(c, {1, 8, 200});
        }
    }
}

TEST_P(BeamStepTest, ATinyTemperatureTakesTheBestWord) {
    for (const float temperature : {1e-30F, 1e-38F, 1e-44F}) {
        for (const float shift : {-20.0F, 20.0F}) {
            BeamCase c(1, 1, 3);
            c.logits = {shift - 9, shift - 5, shift - 7};
            c.beamScores = {-1};
            c.numbers.temperature = temperature;
            const BeamOutput output = BeamTensors(c, devID).Run(3);
            EXPECT_THAT(output.words, ElementsAre(1, 2, 0)) << temperature;
            EXPECT_EQ(output.scores[0], -1) << temperature;
            c.numbers.isLogProbs = true;
            ExpectInvalid([&] { Check(c, {1}); }, "BeamStep: the temperature is", "at least 1e-20");
        }
    }
}

TEST_P(BeamStepTest, ANearlyCertainWordKeepsItsSmallLoss) {
    BeamCase c(1, 1, 3);
    c.logits = {0, -18, -18};
    c.beamScores = {0};
    EXPECT_NEAR(BeamTensors(c, devID).Run(1).scores[0], -3.046e-8, 1e-11);
}

TEST_P(BeamStepTest, GivesTheSameBitsAtAnyAlignmentAndStride) {
    for (const TENSOR_DATA_TYPE type : kFloatTypes) {
        for (const unsigned options : {0U, 1U << kTemperature, 0x7EU, 0xFEU}) {
            BeamCase c(3, 3, 4101, Kind::Bell, type);
            AddOptions(c, options);
            const BeamTensors dense(c, devID);
            for (const int k : {12, 150}) {
                const BeamOutput expected = dense.Run(k);
                for (int skew = 0; skew < 10; ++skew) {
                    BeamTensors views = dense;
                    for (XTensor* tensor :
                         {&views.logits, &views.beamScores, &views.bias, &views.banned, &views.repeated,
                          &views.allowed, &views.forced, &views.finished}) {
                        if (tensor->order > 0)
                            *tensor = Scattered(*tensor, skew, skew == 8 ? 3 : skew == 9 ? -1 : 1);
                    }
                    EXPECT_TRUE(views.Run(k) == expected)
                        << DataTypeName(type) << ", options " << options << ", k " << k << ", skew " << skew;
                }
            }
        }
    }
}

TEST_P(BeamStepTest, TakesPermutedAndBroadcastLogits) {
    const BeamCase c(3, 4, 1100);
    BeamTensors tensors(c, devID);
    const BeamOutput expected = tensors.Run(8);
    const XTensor wordsFirst = XTensor(static_cast<const XTensor&>(PermuteView(tensors.logits, {2, 1, 0})));
    tensors.logits = PermuteView(wordsFirst, {2, 1, 0});
    EXPECT_TRUE(tensors.Run(8) == expected);

    const XTensor oneRow = TensorOf({c.Rows(2) * c.words}, c.logits, devID);
    tensors.logits = WrapStrided(oneRow.data, {3, 4, 1100}, {0, 0, 1}, X_FLOAT, devID);
    BeamCase repeated = c;
    for (std::size_t i = 0; i < c.logits.size(); ++i) repeated.logits[i] = c.logits[i % c.words];
    EXPECT_TRUE(BeamReference(repeated).Accepts(tensors.Run(8), 8));
}

TEST_P(BeamStepTest, GivesTheSameBitsAloneAndInABatch) {
    for (const auto& [sentences, words] : {std::pair{6, 20011}, std::pair{300, 1027}}) {
        const BeamTensors batch(BeamCase(sentences, 3, words, Kind::Bell, X_FLOAT16), devID);
        for (const int k : {6, 130}) {
            const BeamOutput together = batch.Run(k);
            EXPECT_TRUE(batch.Run(k) == together);
            for (const int s : {0, 1, sentences - 1}) {
                const BeamStepResult alone = BeamStep(SliceView(batch.logits, 0, s, s + 1),
                                                      SliceView(batch.beamScores, 0, s, s + 1), k);
                EXPECT_TRUE(BeamOutput::Of(alone) == together.Part(s * k, k))
                    << "sentence " << s << ", k " << k;
            }
        }
    }
}

TEST(BeamStepCpuTest, GivesTheSameBitsWithAnyThreads) {
    const int threadsBefore = omp_get_max_threads();
    for (const int sentences : {1, 4}) {
        BeamCase c(sentences, 3, 60013);
        AddOptions(c, 1 << kBanned | 1 << kFinished);
        const BeamTensors tensors(c, -1);
        omp_set_num_threads(1);
        const BeamOutput expected = tensors.Run(9);
        for (const int threads : {2, 3, 5}) {
            omp_set_num_threads(threads);
            EXPECT_TRUE(tensors.Run(9) == expected) << threads << " threads";
        }
    }
    omp_set_num_threads(threadsBefore);
}

TEST(BeamStepCpuTest, IsRightWithEveryInstructionSet) {
    ForEachVectorTarget(-1, [&] {
        for (unsigned options = 0; options < 12; ++options) {
            BeamCase c(2, 2, 2100 + options, kKinds[options % kKinds.size()], kFloatTypes[options % 3]);
            AddOptions(c, options);
            std::optional<Fault> fault;
            if (options == 0) c.Logit(1, 0, 1030) = kNan, fault = Fault{"BeamStep", "logits", kFaultScore, 1};
            EXPECT_TRUE(BeamReference(c).Accepts(BeamTensors(c, -1).Run(40, fault), 40));
        }
    });
}

}  // namespace kbest::test::logits::beam_step_test
