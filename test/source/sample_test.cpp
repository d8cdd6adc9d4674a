// Sample's words: against a sort of the row, against the exact distribution, and across devices and paths.
#include <omp.h>

#include <cmath>
#include <numeric>

#include "decode/sample/row_draw.h"
#include "support/devices.h"
#include "support/logits.h"
#include "support/vector_targets.h"

namespace kbest::test::logits::sample_test {

using sampling::Philox;
using testing::Each;
using testing::ElementsAre;
using Words = std::vector<std::int64_t>;

// A row's words, best first.
std::vector<int> Ranking(std::span<const float> row) {
    std::vector<int> words(row.size());
    std::iota(words.begin(), words.end(), 0);
    std::stable_sort(words.begin(), words.end(), [x = row.data()](int a, int b) { return x[a] > x[b]; });
    return words;
}

// Drops from ranked weights what the filters drop, in the plainest way. Returns the sum of the rest.
long double Filter(std::vector<long double>& weights, const SampleOptions& options) {
    if (options.topK > 0 && options.topK < std::ssize(weights)) weights.resize(options.topK);
    const long double limit = options.topP * std::accumulate(weights.begin(), weights.end(), 0.0L);
    long double mass = 0;
    std::size_t kept = 0;
    while (kept == 0 || (kept < weights.size() && mass < limit && weights[kept] >= options.minP * weights[0]))
        mass += weights[kept++];
    const long double least = std::min(options.epsilon * mass, weights[0]);
    while (weights[kept - 1] < least) mass -= weights[--kept];
    weights.resize(kept);
    return mass;
}

// The one right word for a random number, from a sort of the row and the library's integer weights.
class ExactDraw {
public:
    ExactDraw(std::span<const float> row, const std::vector<int>& ranking, const SampleOptions& options)
        : ranking_(ranking) {
        const sampling::LogitScaling scaling{row[ranking[0]], sampling::DepthScale(options.temperature)};
        for (const int word : ranking) weights_.push_back(sampling::WeightAt(scaling.Depth(row[word])));
        if (options.temperature == 0) weights_.resize(1);
        mass_ = Filter(weights_, options);
    }

    [[nodiscard]] std::pair<int, double> WordAndLogProb(std::uint64_t random) const {
        auto rest = static_cast<long double>(__uint128_t{random} * static_cast<std::uint64_t>(mass_) >> 64);
        std::size_t rank = 0;
        while (rest >= weights_[rank]) rest -= weights_[rank++];
        return {ranking_[rank], std::log(static_cast<double>(weights_[rank] / mass_))};
    }

private:
    const std::vector<int>& ranking_;
    std::vector<long double> weights_;
    long double mass_;
};

std::string Describe(const SampleOptions& o) {
    return MakeMessage("temperature ", o.temperature, ", topK ", o.topK, ", topP ", o.topP, ", minP ", o.minP,
                       ", epsilon ", o.epsilon);
}

const std::vector<SampleOptions>& Settings() {
    static const std::vector<SampleOptions> settings = {
        {},
        {.topP = 0.9F},
        {.topK = 50, .topP = 0.9F},
        {.minP = 0.05F},
        {.temperature = 0.7F, .topK = 1024, .topP = 0.99F, .minP = 0.001F},
        {.temperature = 0.7F, .topK = 1025, .topP = 0.99F, .minP = 0.001F},
        {.temperature = 2, .topK = 6000, .topP = 0.5F},
        {.temperature = 50, .topK = 9000},
        {.temperature = 1e30F, .topP = 0.7F},
        {.temperature = 0.05F, .topP = 0.95F, .minP = 0.01F},
        {.temperature = 1e-40F},
        {.temperature = 0, .topP = 0.5F},
        {.topK = 33, .minP = 0.3F},
        {.topK = 1},
        {.topP = 1e-30F},
        {.minP = 1},
        {.topK = -1, .topP = 0},
        {.epsilon = 3e-4F},
        {.topK = 200, .topP = 0.9F, .epsilon = 0.006F},
        {.temperature = 2, .topK = 3000, .minP = 0.1F, .epsilon = 5e-4F},
        {.epsilon = 1},
    };
    return settings;
}

class SampleTest : public DeviceTest {
protected:
    // The same row many times over, so that one call makes many draws.
    [[nodiscard]] XTensor Repeated(const std::vector<float>& row, std::int64_t rows,
                                   TENSOR_DATA_TYPE type = X_FLOAT) {
        storage_ = TensorOf({std::ssize(row)}, row, devID, type);
        return WrapStrided(storage_.data, {rows, std::ssize(row)}, {0, 1}, type, devID);
    }

    // `logits` holds `values`, which repeat if they are fewer.
    static void Check(const XTensor& logits, std::span<const float> values,
                      const std::vector<SampleOptions>& settings = Settings()) {
        const std::int64_t words = logits.GetDim(1);
        const std::int64_t distinct = std::ssize(values) / words;
        const auto rowOf = [&](std::int64_t row) { return values.subspan(row * words, words); };
        std::vector<std::vector<int>> rankings(distinct);
        for (std::int64_t row = 0; row < distinct; ++row) rankings[row] = Ranking(rowOf(row));
        std::uint64_t offset = 0;
        for (SampleOptions options : settings) {
            SCOPED_TRACE(MakeMessage(DataTypeName(logits.dataType), logits.ShapeString(), Describe(options)));
            options.seed = 0x1234567800000000 + words;
            options.offset = static_cast<std::int64_t>(offset += 0x100000001);
            const SampleResult result = Sample(logits, options);
            const Words drawn = IntegersOf(result.words);
            const std::vector<float> logProbs = result.logProbs.ToVector<float>();
            for (std::int64_t first = 0; first < distinct; ++first) {
                const ExactDraw exact(rowOf(first), rankings[first], options);
                for (std::uint64_t row = first; row < drawn.size(); row += distinct) {
                    const auto [word, logProb] =
                        exact.WordAndLogProb(Philox({offset, row}, options.seed).low);
                    ASSERT_EQ(drawn[row], word) << "row " << row;
                    ASSERT_NEAR(logProbs[row], logProb, 3e-7 * (1 - logProb)) << "row " << row;
                }
            }
        }
    }

    void CheckKind(int rows, int words, Kind kind, TENSOR_DATA_TYPE type,
                   const std::vector<SampleOptions>& settings = Settings()) {
        SCOPED_TRACE(MakeMessage("kind ", kind));
        std::vector<float> row = MakeLogits(1, words, kind, random);
        RoundTo(type, row);
        Check(Repeated(row, rows, type), row, settings);
    }

    void TearDown() override { EXPECT_NO_THROW(Context{}.Synchronize()); }

    Random random{1};

private:
    XTensor storage_;
};
KBEST_TEST_ON_ALL_DEVICES(SampleTest);

TEST(SampleRulesTest, PhiloxGivesThePublishedVectors) {
    const auto block = [](sampling::PhiloxBlock b) { return std::pair(b.low, b.high); };
    constexpr std::uint64_t kOnes = ~std::uint64_t{0};
    EXPECT_EQ(block(Philox({0, 0}, 0)), block({0xE169C58D6627E8D5, 0x9B00DBD8BC57AC4C}));
    EXPECT_EQ(block(Philox({kOnes, kOnes}, kOnes)), block({0x41C83B0E408F276D, 0x6D5451FDA20BC7C6}));
    EXPECT_EQ(block(Philox({0x85A308D3243F6A88, 0x0370734413198A2E}, 0x299F31D0A4093822)),
              block({0x94FDCCEBD16CFE09, 0x24126EA15001E420}));
}

TEST(SampleRulesTest, WeightsFollowTheExponentialAndNeverRise) {
    using sampling::kZeroDepth;
    using sampling::WeightAt;
    EXPECT_EQ(WeightAt(0), sampling::kBestWeight);
    EXPECT_EQ(WeightAt(kZeroDepth - 1), 1U);
    EXPECT_EQ(WeightAt(kZeroDepth), 0U);
    // Every step of the first two halvings, and a spread of the rest.
    std::uint32_t before = WeightAt(0);
    for (std::uint32_t depth = 0; depth < kZeroDepth; depth += depth < 1 << 21 ? 1 : 101) {
        const std::uint32_t weight = WeightAt(depth);
        const double exact = std::exp2(31 - depth * 0x1p-20);
        if (weight > before || std::abs(weight - exact) > 3e-7 * exact + 0.5)
            FAIL() << "depth " << depth << " weighs " << weight << ", after " << before;
        before = weight;
    }
}

TEST(SampleRulesTest, TheGreatestRandomNumberStaysInsideTheMass) {
    for (const std::uint64_t mass :
         {std::uint64_t{1} << 31, std::uint64_t{4804784567}, std::uint64_t{1} << 62}) {
        EXPECT_EQ(sampling::RowDraw::Position(~std::uint64_t{0}, mass), mass - 1);
        EXPECT_EQ(sampling::RowDraw::Position(0, mass), 0U);
    }
}

TEST_P(SampleTest, TheGreatestDrawsTakeTheLastKeptWord) {
    std::uint64_t offset = 0;
    while (Philox({offset, 0}, 0).low >> 46 != (1 << 18) - 1) ++offset;
    for (const int words : {3, 3000}) {
        std::vector<float> row = {0, -0.3F, -0.7F};
        row.resize(words, -kInf);
        for (const int topK : {0, 3}) {
            const SampleResult result = Sample(Repeated(row, 1, X_FLOAT16),
                                               {.topK = topK, .offset = static_cast<std::int64_t>(offset)});
            EXPECT_THAT(IntegersOf(result.words), ElementsAre(2));
        }
    }
}

TEST_P(SampleTest, KeepsItsSeededOutput) {
    std::vector<float> row(5000);
    for (int word = 0; word < 5000; ++word) row[word] = static_cast<float>(word * 7919 % 1009) / 64;
    const XTensor logits = Repeated(row, 6);
    const auto draw = [&](const SampleOptions& options) { return IntegersOf(Sample(logits, options).words); };
    EXPECT_THAT(draw({.seed = 0}), ElementsAre(4149, 2494, 2678, 2816, 185, 3100));
    EXPECT_THAT(draw({.topK = 50, .topP = 0.9F, .seed = 42}), ElementsAre(798, 521, 2816, 4069, 2328, 2051));
    EXPECT_THAT(
        draw({.temperature = 1.7F, .topP = 0.95F, .minP = 0.02F, .seed = 1ULL << 63, .offset = 1LL << 40}),
        ElementsAre(2942, 225, 3568, 2572, 3516, 1993));
}

TEST_P(SampleTest, TakesEveryVocabularyAndType) {
    int turn = 0;
    for (const int words : {1, 2, 31, 32, 33, 64, 65, 1000, 1023, 1024, 1025, 1031, 4096, 4097, 16383, 16391})
        CheckKind(4, words, Kind::Bell, kFloatTypes[turn++ % 3]);
}

TEST_P(SampleTest, TakesALargeVocabulary) {
    const std::vector<SampleOptions> settings(Settings().begin(), Settings().begin() + 9);
    CheckKind(2, 250007, Kind::Bell, X_FLOAT, settings);
    CheckKind(2, 131077, Kind::Peaked, X_BFLOAT16, settings);
}

// A GPU cannot hold these rows in shared memory, alone or beside so many others.
TEST_P(SampleTest, TakesRowsThatAreReadMoreThanOnce) {
    CheckKind(1, 1500003, Kind::Bell, X_FLOAT, {{}, {.topP = 0.9F}, {.minP = 0.01F}});
    CheckKind(140, 30001, Kind::Bell, X_FLOAT, {{.topP = 0.9F}, {.topK = 2000}});
}

// Most of these crowd a great many words into one bin.
TEST_P(SampleTest, TakesUnkindData) {
    int turn = 0;
    for (const Kind kind : kKinds) {
        CheckKind(3, 17001, kind, X_FLOAT);
        CheckKind(3, 9001, kind, kFloatTypes[1 + turn++ % 2]);
    }
}

TEST_P(SampleTest, TakesThousandsOfTiesBelowTheBestWord) {
    for (const int tied : {4095, 4096, 4097}) {
        std::vector<float> row(9000, -1);
        for (int i = 0; i < tied; ++i) row[2 * i + 1] = 0;
        row[8999] = 0.5F;
        Check(Repeated(row, 8), row, {{}, {.topP = 0.5F}, {.topP = 0.9F}, {.topK = 4097, .topP = 0.99F}});
    }
}

TEST_P(SampleTest, TakesManyRows) {
    CheckKind(300, 17000, Kind::Bell, X_FLOAT16, {{.topP = 0.9F, .minP = 0.01F}, {.topK = 40}});
    CheckKind(70000, 5, Kind::Bell, X_FLOAT, {{.topP = 0.9F}});
}

TEST_P(SampleTest, TakesExtremeLogitsAndBothZeros) {
    for (const int words : {600, 6000}) {
        for (const float offset : {0.0F, 1e6F, -3e38F}) {
            std::vector<float> row(words);
            for (float& x : row) x = random.Pick({offset, offset - 1, -0.0F, 0.0F, -FLT_MAX});
            Check(Repeated(row, 3), row);
        }
    }
}

TEST_P(SampleTest, TakesAnyAlignmentAndStride) {
    for (const TENSOR_DATA_TYPE type : kFloatTypes) {
        for (const int words : {1029, 16390}) {
            std::vector<float> values = MakeLogits(3, words, Kind::Bell, random);
            // The ends of a row are read apart from the rest, so they get much of the mass.
            for (int i = 0; i < 3 * words; ++i) values[i] += (i + 8) % words < 16 ? 6 : 0;
            RoundTo(type, values);
            const XTensor dense = TensorOf({3, words}, values, devID, type);
            const std::vector<SampleOptions> settings = {
                {.seed = 0}, {.topP = 0.9F, .seed = 0}, {.topK = 20, .seed = 0}};
            Check(dense, values, settings);
            for (const SampleOptions& options : settings) {
                const SampleResult expected = Sample(dense, options);
                for (int skew = 0; skew < 10; ++skew) {
                    const SampleResult result = Sample(Scattered(dense, skew,
                                                                 skew == 8   ? 2
                                                                 : skew == 9 ? -1
                                                                             : 1),
                                                       options);
                    EXPECT_EQ(IntegersOf(result.words), IntegersOf(expected.words)) << "skew " << skew;
                    EXPECT_EQ(result.logProbs.ToVector<float>(), expected.logProbs.ToVector<float>());
                }
            }
        }
    }
}

TEST_P(SampleTest, DrawsFromTheExactDistribution) {
    for (const int words : {24, 1100}) {
        const int draws = words == 24 ? 30000 : 2000;
        const std::vector<float> row = MakeLogits(1, words, Kind::Bell, random);
        const std::vector<int> ranking = Ranking(row);
        for (const SampleOptions& options :
             {SampleOptions{.temperature = 1.5F, .seed = 1}, SampleOptions{.topP = 0.9F, .seed = 2},
              SampleOptions{.temperature = 2, .topK = 12, .topP = 0.8F, .seed = 3},
              SampleOptions{.temperature = 0.8F, .minP = 0.05F, .offset = 4}}) {
            SCOPED_TRACE(MakeMessage(words, " words, ", Describe(options)));
            std::vector<long double> weights(words);
            for (int rank = 0; rank < words; ++rank)
                weights[rank] =
                    std::exp((double{row[ranking[rank]]} - row[ranking[0]]) / options.temperature);
            const long double mass = Filter(weights, options);
            std::vector<double> probabilities(words);
            for (std::size_t rank = 0; rank < weights.size(); ++rank)
                probabilities[ranking[rank]] = static_cast<double>(weights[rank] / mass);

            const SampleResult result = Sample(Repeated(row, draws), options);
            const Words drawn = IntegersOf(result.words);
            const std::vector<float> logProbs = result.logProbs.ToVector<float>();
            std::vector<int> counts(words);
            for (int i = 0; i < draws; ++i) {
                ASSERT_NEAR(std::exp(logProbs[i]), probabilities[drawn[i]],
                            1e-5 * probabilities[drawn[i]] + 1e-9);
                ++counts[drawn[i]];
            }

            // Rare words share a cell, until it expects enough draws.
            double chiSquare = 0, expected = 0, seen = 0, cells = 0;
            for (auto word = ranking.rbegin(); word != ranking.rend(); ++word) {
                expected += draws * probabilities[*word];
                seen += counts[*word];
                if (expected < 10) continue;
                chiSquare += (seen - expected) * (seen - expected) / expected;
                expected = seen = 0;
                ++cells;
            }
            ASSERT_GE(cells, 3);
            // The 99.99th percentile, by Wilson and Hilferty's approximation.
            const double variance = 2 / (9 * (cells - 1));
            EXPECT_LT(chiSquare, (cells - 1) * std::pow(1 - variance + 3.72 * std::sqrt(variance), 3));
        }
    }
}

TEST_P(SampleTest, TopPKeepsAWordWhileTheMassAboveItIsUnderP) {
    for (const int words : {4, 2000}) {
        std::vector<float> row(4, 1);
        row.resize(words, -kInf);
        const auto lastDrawn = [&](const SampleOptions& options) {
            return std::ranges::max(IntegersOf(Sample(Repeated(row, 100), options).words));
        };
        EXPECT_EQ(lastDrawn({.topP = 0.25F}), 0);
        EXPECT_EQ(lastDrawn({.topP = 0.5F}), 1);
        EXPECT_EQ(lastDrawn({.topP = std::nextafter(0.5F, 1.0F)}), 2);
        EXPECT_EQ(lastDrawn({.topK = 2, .topP = 0.5F}), 0);
        EXPECT_EQ(lastDrawn({.topK = 1 << 30, .minP = 1}), 3);
    }
}

TEST_P(SampleTest, GivesTheSameWordsByBothPaths) {
    for (const Kind kind : {Kind::Bell, Kind::Ties, Kind::Equal}) {
        const XTensor logits = TensorOf({40, 5000}, MakeLogits(40, 5000, kind, random), devID, X_BFLOAT16);
        for (const int topK : {1, 7, 64, 1024}) {
            const XTensor topKs = TensorOf({}, Words{topK}, devID, X_INT);
            const SampleResult listed =
                Sample(logits, {.topK = topK, .topP = 0.9F, .minP = 0.02F, .seed = 0});
            const SampleResult whole =
                Sample(logits, {.topP = 0.9F, .minP = 0.02F, .seed = 0, .topKs = &topKs});
            EXPECT_EQ(IntegersOf(listed.words), IntegersOf(whole.words));
            EXPECT_EQ(listed.logProbs.ToVector<float>(), whole.logProbs.ToVector<float>());
        }
    }
}

TEST_P(SampleTest, ARowWithItsOwnSettingsDrawsAsIfAlone) {
    const auto rows = std::ssize(Settings());
    const XTensor logits = TensorOf({rows, 17000}, MakeLogits(rows, 17000, Kind::Bell, random), devID);
    std::vector<SampleOptions> settings = Settings();
    for (SampleOptions& options : settings) {
        options.seed = random.Bits();
        options.offset = static_cast<std::int64_t>(random.Bits());
    }
    const auto column = [&]<class T>(T SampleOptions::*field) {
        using Item = std::conditional_t<std::is_floating_point_v<T>, float, std::int64_t>;
        std::vector<Item> values(rows);
        for (int row = 0; row < rows; ++row) values[row] = static_cast<Item>(settings[row].*field);
        return Scattered(TensorOf({rows}, values, devID, DataTypeOf<Item>()), 1, 2);
    };
    const XTensor temperatures = column(&SampleOptions::temperature), topKs = column(&SampleOptions::topK),
                  topPs = column(&SampleOptions::topP), minPs = column(&SampleOptions::minP),
                  epsilons = column(&SampleOptions::epsilon), seeds = column(&SampleOptions::seed),
                  offsets = column(&SampleOptions::offset);
    for (const std::int64_t limit : {0, 100, 5000}) {
        const Words together = IntegersOf(Sample(logits, {.topK = limit,
                                                          .temperatures = &temperatures,
                                                          .topKs = &topKs,
                                                          .topPs = &topPs,
                                                          .minPs = &minPs,
                                                          .seeds = &seeds,
                                                          .offsets = &offsets,
                                                          .epsilons = &epsilons})
                                              .words);
        for (int row = 0; row < rows; ++row) {
            SampleOptions alone = settings[row];
            if (limit > 0 && (alone.topK <= 0 || alone.topK > limit)) alone.topK = limit;
            EXPECT_THAT(IntegersOf(Sample(SliceView(logits, 0, row, row + 1), alone).words),
                        Each(together[row]))
                << Describe(alone);
        }
    }
}

TEST_P(SampleTest, TakesSettingsOfNarrowTypesThatAllRowsShare) {
    const XTensor logits = Repeated(MakeLogits(1, 2000, Kind::Bell, random), 50);
    const XTensor temperatures = TensorOf({1}, std::vector{1.5F}, devID, X_FLOAT16);
    const XTensor topPs = TensorOf({}, std::vector{0.75F}, devID, X_BFLOAT16);
    const XTensor offsets = TensorOf({1}, Words{-2}, devID, X_INT);
    EXPECT_EQ(
        IntegersOf(
            Sample(logits, {.temperatures = &temperatures, .topPs = &topPs, .offsets = &offsets}).words),
        IntegersOf(Sample(logits, {.temperature = 1.5F, .topP = 0.75F, .offset = -2}).words));
}

TEST_P(SampleTest, TemperatureZeroTakesTheFirstBestWord) {
    const SampleResult result = Sample(Repeated({1, 7, -kInf, 7}, 20), {.temperature = 0});
    EXPECT_THAT(IntegersOf(result.words), Each(1));
    EXPECT_THAT(result.logProbs.ToVector<float>(), Each(0));
}

TEST_P(SampleTest, ReportsABadRowAndSparesTheOthers) {
    for (const int words : {9, 17000}) {
        for (const SampleOptions& options :
             {SampleOptions{.seed = 0}, {.temperature = 0}, {.topK = 5, .topP = 0.5F, .seed = 0}}) {
            for (const float bad : {kNan, kInf, -kInf}) {
                std::vector<float> values = MakeLogits(3, words, Kind::Bell, random);
                Words expected =
                    IntegersOf(Sample(TensorOf({3, words}, values, devID, X_FLOAT16), options).words);
                if (bad == -kInf) std::fill_n(&values[words], words, bad);
                values[words + 6] = values[words + 8] = bad;
                expected[1] = bad == -kInf ? 0 : 6;
                const XTensor logits = TensorOf({3, words}, values, devID, X_FLOAT16);
                SampleResult result{MakeTensor({3}, X_INT, devID), MakeTensor({3}, X_FLOAT, devID)};
                EXPECT_EQ(FaultOf(devID, [&] { Sample(logits, result.words, result.logProbs, options); }),
                          (Fault{"Sample", "logits", kFaultScore, 1}));
                EXPECT_EQ(IntegersOf(result.words), expected);
                EXPECT_THAT(result.logProbs.ToVector<float>(),
                            ElementsAre(testing::Le(0), testing::IsNan(), testing::Le(0)));
            }
        }
    }
}

TEST_P(SampleTest, ReportsABadSettingAndTakesTheBestWord) {
    for (const int words : {900, 17000}) {
        std::vector<float> row(words);
        row[777] = 0.1F;
        const XTensor logits = Repeated(row, 2);
        const std::int64_t first = IntegersOf(Sample(logits, {.seed = 0}).words)[0];
        const auto check = [&](const char* name, const XTensor* SampleOptions::*setting,
                               const XTensor& values) {
            SampleOptions options{.seed = 0};
            options.*setting = &values;
            XTensor drawn = MakeTensor({2}, X_INT, devID);
            XTensor logProbs = MakeTensor({2}, X_FLOAT, devID);
            EXPECT_EQ(FaultOf(devID, [&] { Sample(logits, drawn, logProbs, options); }),
                      (Fault{"Sample", name, kFaultSetting, 1}));
            EXPECT_THAT(IntegersOf(drawn), ElementsAre(first, 777));
            EXPECT_THAT(logProbs.ToVector<float>(), ElementsAre(testing::Lt(0), testing::IsNan()));
        };
        const auto floats = [&](float good, float bad) {
            return TensorOf({2}, std::vector{good, bad}, devID);
        };
        for (const float bad : {-1.0F, kInf, kNan})
            check("temperatures", &SampleOptions::temperatures, floats(1, bad));
        for (const float bad : {-0.1F, 1.01F, kNan}) check("topPs", &SampleOptions::topPs, floats(1, bad));
        for (const float bad : {-0.1F, 1.01F, kNan}) check("minPs", &SampleOptions::minPs, floats(0, bad));
        for (const float bad : {-0.1F, 1.01F, kNan})
            check("epsilons", &SampleOptions::epsilons, floats(0, bad));
        check("topKs", &SampleOptions::topKs,
              TensorOf({2}, Words{std::int64_t{1} << 32 | 1, -2}, devID, X_INT64));
    }
}

TEST(SampleCpuTest, GivesTheSameWordsWithAnyThreadsAndInstructionSet) {
    Random random(1);
    const XTensor logits = TensorOf({12, 9001}, MakeLogits(12, 9001, Kind::Bell, random), -1, X_FLOAT16);
    const auto draw = [&] {
        const SampleResult result = Sample(logits, {.temperature = 0.9F, .topP = 0.9F, .seed = 0});
        return std::pair(IntegersOf(result.words), result.logProbs.ToVector<float>());
    };
    const auto expected = draw();
    const int threadsBefore = omp_get_max_threads();
    int threads = 0;
    ForEachVectorTarget(-1, [&] {
        omp_set_num_threads(++threads);
        EXPECT_EQ(draw(), expected);
    });
    omp_set_num_threads(threadsBefore);
}

}  // namespace kbest::test::logits::sample_test
