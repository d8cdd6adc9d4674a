// AttentionStep against a plain reference in float64.
#include <kbest/attention.h>

#include "support/attention_case.h"
#include "support/bad_data.h"
#include "support/contexts.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/vector_targets.h"
#include "support/views.h"

namespace kbest::test::attention_step_test {

using AttentionStepTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(AttentionStepTest);

// One step. Its caches hold NaN, and its ancestry no beam, wherever the step must not read.
struct Step : AttentionCase {
    Step(const AttentionForm& own, int device, std::mt19937_64& random, const Sizes& filled,
         std::int64_t beamCount, bool withAncestry = true)
        : AttentionCase(own, device, random),
          hasAncestry(withAncestry),
          beams(beamCount),
          positions(std::ranges::max(filled) + 2) {
        const std::int64_t sentences = std::ssize(filled);
        const std::int64_t rows = sentences * beams;
        const Numbers q = Noise(rows * QueryItems(), random);
        const Numbers k = Noise(rows * KeyItems(), random);
        const Numbers v = Noise(rows * KeyItems(), random);
        queries = TensorOf({sentences, beams, form.heads, form.width}, q, devID, form.type);
        keys = TensorOf({sentences, beams, form.keyHeads, form.width}, k, devID, form.type);
        values = TensorOf(keys.GetShape(), v, devID, form.type);
        lengths = TensorOf({sentences}, filled, devID, X_INT);

        Sizes ancestors(rows * positions, -99);
        Numbers cachedKeys(rows * positions * KeyItems(), kNan);
        Numbers cachedValues = cachedKeys;
        std::vector<Sizes> places(rows);
        for (std::int64_t row = 0; row < rows; ++row) {
            // A beam parts from the first at some step, and then has any ancestors.
            const std::int64_t length = filled[row / beams];
            const auto parting = length - static_cast<std::int64_t>(random() % 12);
            for (std::int64_t i = 0; i < length; ++i) {
                const auto any = i < parting ? i % beams : static_cast<std::int64_t>(random() % beams);
                const std::int64_t beam = ancestors[row * positions + i] = hasAncestry ? any : row % beams;
                const std::int64_t place = places[row].emplace_back(PlaceOf(row - row % beams + beam, i));
                std::ranges::copy(Noise(KeyItems(), random), &cachedKeys[place]);
                std::ranges::copy(Noise(KeyItems(), random), &cachedValues[place]);
            }
        }
        ancestry = TensorOf({sentences, beams, positions}, ancestors, devID, beams == 4 ? X_INT : X_INT64);
        const Shape shape{sentences, beams, positions, form.keyHeads, form.width};
        keyCache = TensorOf(shape, cachedKeys, devID, form.type);
        valueCache = TensorOf(shape, cachedValues, devID, form.type);

        expected.resize(q.size());
        for (std::int64_t row = 0; row < rows; ++row) {
            const std::int64_t length = filled[row / beams];
            if (length < 0) continue;
            const std::int64_t place = places[row].emplace_back(PlaceOf(row, length));
            std::copy_n(&k[row * KeyItems()], KeyItems(), &cachedKeys[place]);
            std::copy_n(&v[row * KeyItems()], KeyItems(), &cachedValues[place]);
            Attend(&q[row * QueryItems()], length, cachedKeys, cachedValues, places[row],
                   &expected[row * QueryItems()]);
        }
        keysAfter = TensorOf(shape, cachedKeys, -1, form.type);
        valuesAfter = TensorOf(shape, cachedValues, -1, form.type);
    }

    [[nodiscard]] std::int64_t PlaceOf(std::int64_t row, std::int64_t position) const {
        return (row * positions + position) * KeyItems();
    }
    [[nodiscard]] AttentionStepOptions Options(const Context& context = {}) const {
        return {scale, form.window, Relative(), hasAncestry ? &ancestry : nullptr, context};
    }

    void ExpectResults(const XTensor& output, const XTensor& newKeyCache,
                       const XTensor& newValueCache) const {
        SCOPED_TRACE(testing::Message() << form << ", " << beams << " beams, ancestry " << hasAncestry);
        EXPECT_TRUE(HoldsNearly(output, expected, kAttentionSlack));
        EXPECT_TRUE(HaveSameBits(newKeyCache, keysAfter));
        EXPECT_TRUE(HaveSameBits(newValueCache, valuesAfter));
    }

    void Check() const {
        ForEachVectorTarget(devID, [&] {
            XTensor k = CopyToDevice(keyCache, devID);
            XTensor v = CopyToDevice(valueCache, devID);
            ExpectResults(AttentionStep(queries, keys, values, k, v, lengths, Options()), k, v);
        });
    }

    bool hasAncestry;
    std::int64_t beams;
    std::int64_t positions;
    XTensor queries, keys, values, lengths, ancestry, keyCache, valueCache, keysAfter, valuesAfter;
    Numbers expected;
};

TEST_P(AttentionStepTest, MatchesTheReferenceForEveryWidthAndType) {
    std::mt19937_64 random(1);
    for (const std::int64_t width : kHeadWidths) {
        for (const TENSOR_DATA_TYPE type : kFloatTypes) {
            Step({.type = type, .keyHeads = 1, .width = width}, devID, random, {width > 64 ? 9 : 34, 0}, 4)
                .Check();
            Step(AttentionForm::Random(type, width, random), devID, random, {5, -1}, 3).Check();
        }
    }
}

TEST_P(AttentionStepTest, MatchesTheReferenceWithEverySetting) {
    std::mt19937_64 random(2);
    for (int round = 0; round < 50; ++round) {
        const AttentionForm form =
            AttentionForm::Random(kFloatTypes[round % 5 % 3], round % 4 == 0 ? 3 : 16, random);
        const Sizes filled = RandomSizes(2, {-1, 0, 1, 7, 16, 31, 32, 45}, random);
        Step(form, devID, random, filled, RandomSizes(1, {1, 2, 4, 4, 5, 18}, random)[0], round % 3 != 0)
            .Check();
    }
}

TEST_P(AttentionStepTest, MatchesTheReferenceForLongAndForManySentences) {
    std::mt19937_64 random(3);
    for (const TENSOR_DATA_TYPE type : kFloatTypes) {
        Step({.type = type, .keyHeads = 1, .width = 32, .reach = 128, .hasBias = true}, devID, random, {1499},
             2)
            .Check();
        Step({.type = type, .keyHeads = 1, .width = 8}, devID, random,
             RandomSizes(200, {-1, 0, 3, 8}, random), 4)
            .Check();
    }
}

TEST_P(AttentionStepTest, TakesAnyViews) {
    std::mt19937_64 random(4);
    for (int round = 0; round < 48; ++round) {
        const Step step(AttentionForm::Random(kFloatTypes[round % 3], round % 2 == 0 ? 16 : 3, random), devID,
                        random, {4, 1}, 3);
        RandomView k = ViewLike(step.keyCache, random);
        RandomView v = ViewLike(step.valueCache, random);
        // As in a model: [sentences][positions][beams][keys | values], here with the sentences reversed.
        XTensor joined =
            Marked({2, step.positions, 3, 2, step.form.keyHeads, step.form.width}, step.form.type, devID);
        for (int half = 0; half < 2 && round % 4 < 2; ++half) {
            XTensor& cache = half == 0 ? k.view : v.view;
            cache = TransposeView(SelectView(SliceView(joined, 0, 1, -1, -1), 3, half), 1, 2);
            CopyValues(half == 0 ? step.keyCache : step.valueCache, cache);
        }
        const RandomView ancestry = ViewLike(step.ancestry, random);
        AttentionStepOptions options = step.Options();
        options.ancestry = &ancestry.view;
        RandomView output = ViewLike(step.queries, random);
        AttentionStep(ViewLike(step.queries, random).view, ViewLike(step.keys, random).view,
                      ViewLike(step.values, random).view, k.view, v.view, ViewLike(step.lengths, random).view,
                      output.view, options);
        step.ExpectResults(output.view, k.view, v.view);
        ASSERT_TRUE(output.GapsAreIntact());
        ASSERT_TRUE(round % 4 < 2 || (k.GapsAreIntact() && v.GapsAreIntact()));
    }
}

TEST_P(AttentionStepTest, RunsInTheScratchThatADryRunAsksFor) {
    std::mt19937_64 random(5);
    for (int round = 0; round < 9; ++round) {
        Step step(AttentionForm::Random(kFloatTypes[round % 3], 16, random), devID, random, {20, 3}, 4);
        std::size_t bytes = 0;
        const auto shapeOf = [&](const XTensor& tensor) {
            return ShapeOnly(tensor.GetShape(), tensor.dataType, devID);
        };
        const XTensor shape =
            AttentionStep(shapeOf(step.queries), step.keys, step.values, shapeOf(step.keyCache),
                          shapeOf(step.valueCache), shapeOf(step.lengths), step.Options({.dryRun = &bytes}));
        XTensor output = Marked(shape.GetShape(), shape.dataType, devID);
        RunInOwnContext(devID, bytes, [&](const Context& context) {
            _AttentionStep(&step.queries, &step.keys, &step.values, &step.keyCache, &step.valueCache,
                           &step.lengths, &output, step.Options(context));
        });
        step.ExpectResults(output, step.keyCache, step.valueCache);
    }
}

// Its beams share tiles in a step, and lie in packed panels as causal sequences.
TEST(AttentionStepCpuTest, ABeamHasTheBitsOfItsWholeHistoryOnAnyThreads) {
    std::mt19937_64 random(6);
    for (int round = 0; round < 4; ++round) {
        Step step({.heads = 8, .keyHeads = round < 2 ? 4 : 1, .width = 64, .window = round % 2 * 100}, -1,
                  random, {140}, 5);
        ForEachVectorTarget(-1, [&] {
            const auto run = [&] {
                return AttentionStep(step.queries, step.keys, step.values, step.keyCache, step.valueCache,
                                     step.lengths, step.Options());
            };
            const XTensor all = OnThreads(3, run);
            EXPECT_TRUE(HaveSameBits(all, OnThreads(1, run)));
            for (const std::int64_t beam : {2, 4}) {
                Sizes places = IntegersOf(SliceView(SelectView(step.ancestry, 1, beam), 1, 0, 140));
                places.push_back(beam);
                for (std::int64_t i = 0; i <= 140; ++i) places[i] = places[i] * step.positions + i;
                const auto historyOf = [&](const XTensor& cache) {
                    return Gather(ReshapeView(cache, {5 * step.positions, step.form.keyHeads, 64}),
                                  TensorOf({141}, places, -1, X_INT));
                };
                const XTensor query = SelectView(step.queries, 1, beam);
                const XTensor whole = Attention(
                    WrapStrided(query.data, {141, 8, 64}, {0, 64, 1}, X_FLOAT), historyOf(step.keyCache),
                    historyOf(step.valueCache), TensorOf({2}, {0, 141}, -1, X_INT),
                    {.isCausal = true, .scale = step.scale, .window = step.form.window});
                EXPECT_TRUE(HaveSameBits(SelectView(whole, 0, 140), SelectView(all, 1, beam)));
            }
        });
    }
}

TEST_P(AttentionStepTest, BadDataCostsOnlyItsSentence) {
    std::mt19937_64 random(7);
    // The reference leaves the second sentence out, which is also what bad data does to it.
    const Step step({}, devID, random, {3, -1, 2}, 2);
    const auto expectFault = [&](double length, double ancestor, const Fault& fault) {
        XTensor ancestry = CopyToDevice(step.ancestry, devID);
        XTensor ofSecond = SelectView(ancestry, 0, 1);
        Fill(ofSecond, {0, 1, 0, 0, 0, 1, ancestor, 0, 0, 0});
        AttentionStepOptions options = step.Options();
        options.ancestry = &ancestry;
        XTensor k = CopyToDevice(step.keyCache, devID);
        XTensor v = CopyToDevice(step.valueCache, devID);
        const XTensor lengths = TensorOf({3}, {3, length, 2}, devID, X_INT64);
        XTensor output;
        const auto call = [&] {
            AttentionStep(step.queries, step.keys, step.values, k, v, lengths, output, options);
        };
        EXPECT_EQ(FaultOf(devID, call), fault);
        step.ExpectResults(output, k, v);
        XTensor status = Marked({3}, X_INT64, devID);
        options.status = &status;
        EXPECT_EQ(FaultOf(devID, call), std::nullopt);
        EXPECT_EQ(IntegersOf(status), (Sizes{kFaultNone, fault.kind, kFaultNone}));
    };
    for (const double length : {-2.0, 5.0, 0x1p32, -0x1p63})
        expectFault(length, 0, {"AttentionStep", "lengths", kFaultRowLength, 1});
    for (const double ancestor : {-1.0, 2.0, 0x1p32})
        expectFault(2, ancestor, {"AttentionStep", "ancestry", kFaultIndex, 1});

    const XTensor bias = Marked({2, 2}, X_FLOAT, devID);
    const XTensor buckets = TensorOf({3}, {0, 1, 2}, devID, X_INT);
    XTensor k = CopyToDevice(step.keyCache, devID);
    XTensor output;
    const auto call = [&] {
        AttentionStep(step.queries, step.keys, step.values, k, CopyToDevice(k, devID), step.lengths, output,
                      {.relative = {.bias = &bias, .buckets = &buckets}});
    };
    EXPECT_EQ(FaultOf(devID, call), (Fault{"AttentionStep", "buckets", kFaultIndex, 0}));
    EXPECT_TRUE(Holds(output, Numbers(output.unitNum)));
    EXPECT_TRUE(HaveSameBits(k, step.keyCache));
}

TEST_P(AttentionStepTest, RefusesWrongCalls) {
    const auto floats = [&](const Shape& shape) { return Marked(shape, X_FLOAT, devID); };
    const XTensor q = floats({2, 3, 1, 4});
    XTensor k = floats({2, 3, 5, 1, 4});
    XTensor v = floats({2, 3, 5, 1, 4});
    const XTensor lengths = TensorOf({2}, {0, 0}, devID, X_INT);
    EXPECT_REFUSED(AttentionStep(k, q, q, k, v, lengths), "must be [sentences, beams, heads, head width]");
    const XTensor fewer = floats({2, 2, 1, 4});
    EXPECT_REFUSED(AttentionStep(q, fewer, fewer, k, v, lengths), "the key input has shape [2, 2, 1, 4]");
    EXPECT_REFUSED(AttentionStep(q, q, q, k, k, lengths),
                   "AttentionStep: the value cache overlaps the key cache");
    EXPECT_REFUSED(AttentionStep(q, q, q, SliceView(k, 2, 0, 0), v, lengths),
                   "at least 1 beam and 1 position");
    EXPECT_REFUSED(AttentionStep(q, q, q, k, SliceView(v, 2, 0, 4), lengths),
                   "must have shape [2, 3, 5, 1, 4]");
    EXPECT_REFUSED(AttentionStep(q, q, q, k, Marked(v.GetShape(), X_FLOAT16, devID), lengths),
                   "the value cache is float16");
    EXPECT_REFUSED(AttentionStep(q, q, q, k, v, SliceView(lengths, 0, 0, 1)),
                   "the length list has shape [1]");
    EXPECT_REFUSED(AttentionStep(q, q, q, k, v, lengths, {.ancestry = &lengths}),
                   "must have shape [2, 3, 5]");
    EXPECT_TRUE(IsAllMarked(k) && IsAllMarked(v));
}

}  // namespace kbest::test::attention_step_test
