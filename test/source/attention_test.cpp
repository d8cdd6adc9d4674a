// Attention over packed sequences, and its stage, against a plain reference in float64.
#include <kbest/attention.h>

#include "layers/attention/stage.h"
#include "support/attention_case.h"
#include "support/bad_data.h"
#include "support/contexts.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/vector_targets.h"
#include "support/views.h"

namespace kbest::test::attention_test {

using AttentionTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(AttentionTest);

Sizes OffsetsOf(const Sizes& lengths) {
    Sizes offsets(lengths.size() + 1);
    std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
    return offsets;
}

// Packed sequences. With no `keyLengths`, they attend to themselves.
struct Batch : AttentionCase {
    Batch(const AttentionForm& own, int device, std::mt19937_64& random, const Sizes& lengths, bool causal,
          const Sizes& keyLengths = {})
        : AttentionCase(own, device, random),
          isCausal(causal),
          hasKeyOffsets(!keyLengths.empty()),
          starts(OffsetsOf(lengths)),
          keyStarts(hasKeyOffsets ? OffsetsOf(keyLengths) : starts),
          q(Noise(starts.back() * QueryItems(), random)),
          k(Noise(keyStarts.back() * KeyItems(), random)),
          v(Noise(keyStarts.back() * KeyItems(), random)),
          offsets(TensorOf({std::ssize(starts)}, starts, devID, X_INT)),
          keyOffsets(TensorOf({std::ssize(starts)}, keyStarts, devID, X_INT64)) {
        Upload();
    }

    void Upload() {
        queries = TensorOf({starts.back(), form.heads, form.width}, q, devID, form.type);
        keys = TensorOf({keyStarts.back(), form.keyHeads, form.width}, k, devID, form.type);
        values = TensorOf(keys.GetShape(), v, devID, form.type);
    }

    [[nodiscard]] AttentionOptions Options(const Context& context = {}) const {
        return {isCausal, scale, form.window, Relative(), hasKeyOffsets ? &keyOffsets : nullptr, 0, context};
    }
    [[nodiscard]] XTensor Run() const { return Attention(queries, keys, values, offsets, Options()); }

    [[nodiscard]] Numbers Expected() const {
        Numbers output(q.size());
        for (std::size_t i = 0; i + 1 < starts.size(); ++i) {
            const std::int64_t count = keyStarts[i + 1] - keyStarts[i];
            for (std::int64_t row = starts[i]; row < starts[i + 1]; ++row) {
                const std::int64_t position = count - (starts[i + 1] - row);
                Sizes places;
                for (std::int64_t key = 0; key < (isCausal ? position + 1 : count); ++key)
                    places.push_back((keyStarts[i] + key) * KeyItems());
                Attend(&q[row * QueryItems()], position, k, v, places, &output[row * QueryItems()]);
            }
        }
        return output;
    }

    void Check() const {
        SCOPED_TRACE(testing::Message() << form << ", causal " << isCausal);
        const Numbers expected = Expected();
        ForEachVectorTarget(devID, [&] { EXPECT_TRUE(HoldsNearly(Run(), expected, kAttentionSlack)); });
    }

    bool isCausal;
    bool hasKeyOffsets;
    Sizes starts, keyStarts;
    Numbers q, k, v;
    XTensor offsets, keyOffsets, queries, keys, values;
};

TEST_P(AttentionTest, GivesKnownAnswersInEveryForm) {
    // With the default scale of 1 / 2, the two keys weigh 1 and 3.
    const double score = 2 * std::log(3.0);
    const XTensor queries = TensorOf({2, 1, 4}, {1, 0, 0, 0, 1, 0, 0, 0}, devID);
    const XTensor keys = TensorOf({2, 1, 4}, {0, 9, 9, 9, score, 5, 5, 5}, devID);
    const XTensor values = TensorOf({2, 1, 4}, {4, 0, 8, 1, 0, 4, 4, 1}, devID);
    const XTensor offsets = TensorOf({2}, {0, 2}, devID, X_INT);
    EXPECT_TRUE(HoldsNearly(Attention(queries, keys, values, offsets), {1, 3, 5, 1, 1, 3, 5, 1}, 1e-5));
    XTensor output;
    _Attention(&queries, &keys, &values, &offsets, &output,
               {.isCausal = true, .window = std::int64_t{1} << 40});
    EXPECT_TRUE(HoldsNearly(output, {4, 0, 8, 1, 1, 3, 5, 1}, 1e-5));
    // Scores that are far outside the range of e^x.
    Attention(queries, keys, values, offsets, output, {.scale = 1e4F});
    EXPECT_TRUE(HoldsNearly(output, {0, 4, 4, 1, 0, 4, 4, 1}, 1e-5));
}

TEST_P(AttentionTest, MatchesTheReferenceForEveryWidthAndType) {
    std::mt19937_64 random(1);
    for (const std::int64_t width : kHeadWidths) {
        for (const TENSOR_DATA_TYPE type : kFloatTypes) {
            const Sizes lengths = {3, 0, width > 64 ? 17 : 35, 1, 6, 0};
            Batch({.type = type, .width = width}, devID, random, lengths, false).Check();
            Batch(AttentionForm::Random(type, width, random), devID, random, lengths, random() % 2 == 0)
                .Check();
        }
    }
}

TEST_P(AttentionTest, MatchesTheReferenceWithEverySetting) {
    std::mt19937_64 random(2);
    for (int round = 0; round < 90; ++round) {
        const AttentionForm form =
            AttentionForm::Random(kFloatTypes[round % 5 % 3], round % 4 == 0 ? 7 : 16, random);
        const Sizes lengths = RandomSizes(3, {0, 1, 2, 4, 5, 15, 18, 40}, random);
        const Sizes keyLengths = round % 2 == 0 ? Sizes() : RandomSizes(3, {0, 1, 9, 32, 70}, random);
        Batch(form, devID, random, lengths, round % 3 == 0, keyLengths).Check();
    }
}

TEST_P(AttentionTest, MatchesTheReferenceForLongAndForManySequences) {
    std::mt19937_64 random(3);
    for (const TENSOR_DATA_TYPE type : kFloatTypes) {
        const AttentionForm t5{
            .type = type, .keyHeads = 1, .width = 64, .reach = 128, .hasBias = true, .hasBuckets = true};
        Batch(t5, devID, random, {4, 1}, false, {1500, 130}).Check();
        Batch({.type = type, .heads = 1, .keyHeads = 1}, devID, random, {300}, type == X_FLOAT16).Check();
        Batch({.type = type, .width = 8}, devID, random, RandomSizes(400, {0, 1, 4, 9}, random), false)
            .Check();
    }
    // The scores of all these heads do not fit the cache at once.
    Batch({.heads = 7, .keyHeads = 7, .width = 16}, devID, random, {5}, false, {1500}).Check();
}

TEST_P(AttentionTest, ANanReachesOnlyTheQueriesThatSeeIt) {
    std::mt19937_64 random(4);
    for (int round = 0; round < 24; ++round) {
        const AttentionForm form{
            .type = kFloatTypes[round % 3], .width = round < 12 ? 64 : 5, .window = round % 4};
        Batch batch(form, devID, random, {7, 21, 2}, round / 4 % 2 == 0);
        batch.k[random() % batch.k.size()] = batch.v[random() % batch.v.size()] = kNan;
        batch.q[random() % batch.q.size()] = kNan;
        batch.Upload();
        batch.Check();
    }
}

TEST_P(AttentionTest, TakesAnyViews) {
    std::mt19937_64 random(5);
    for (int round = 0; round < 60; ++round) {
        const Batch batch(AttentionForm::Random(kFloatTypes[round % 3], round % 2 == 0 ? 16 : 3, random),
                          devID, random, {2, 5}, false);
        SCOPED_TRACE(batch.form);
        AttentionOptions options = batch.Options();
        std::vector<RandomView> tables;
        tables.reserve(3);
        for (const XTensor** table :
             {&options.relative.bias, &options.relative.keys, &options.relative.buckets}) {
            if (*table != nullptr) *table = &tables.emplace_back(ViewLike(**table, random)).view;
        }
        // The same seed gives the keys and the values the same strides, so that they may be read in place.
        const std::mt19937_64 before = random;
        const RandomView keys = ViewLike(batch.keys, random);
        if (round % 4 != 0) random = before;
        const RandomView values = ViewLike(batch.values, random);
        RandomView output = ViewLike(batch.queries, random);
        Attention(ViewLike(batch.queries, random).view, keys.view, values.view,
                  ViewLike(batch.offsets, random).view, output.view, options);
        ASSERT_TRUE(HoldsNearly(output.view, batch.Expected(), kAttentionSlack));
        ASSERT_TRUE(output.GapsAreIntact());
    }
}

// As a model lays out its sources: each sentence in memory of its own, as [layer][beam][token][keys |
// values].
TEST_P(AttentionTest, TheStageFindsALayerAndABeamByAddress) {
    std::mt19937_64 random(6);
    for (int round = 0; round < 12; ++round) {
        const bool isMemorySettled = round % 2 == 0;
        const AttentionCase own({.type = kFloatTypes[round % 3], .width = round < 6 ? 64 : 12}, devID,
                                random);
        const std::int64_t items = own.KeyItems();
        const std::int64_t unit = UnitSize(own.form.type);
        const Sizes counts = {9, 0, 70};
        const Numbers q = Noise(12 * items, random);
        Numbers expected(q.size());
        std::vector<XTensor> memories;
        std::vector<attention::Span> spans;
        for (const std::int64_t count : counts) {
            const Numbers numbers = Noise(2 * 2 * 70 * 2 * items, random);
            const Numbers shifted(numbers.begin() + items, numbers.end());
            memories.push_back(TensorOf({std::ssize(numbers)}, numbers, devID, own.form.type));
            for (const int beam : {1, 1, count == 9 ? 0 : 1, 1}) {
                Sizes places;
                for (std::int64_t i = 0; i < count; ++i) places.push_back(((2 + beam) * 70 + i) * 2 * items);
                own.Attend(&q[spans.size() * items], 0, numbers, shifted, places,
                           &expected[spans.size() * items]);
                spans.push_back(
                    {.start = count > 0 ? reinterpret_cast<std::uintptr_t>(memories.back().data) : 0,
                     .layerStride = 2 * 70 * 2 * items * unit,
                     .count = static_cast<int>(count),
                     .beam = beam});
            }
        }
        const XTensor spanBytes =
            CopyToDevice(WrapTensor(spans.data(), {12 * sizeof(attention::Span)}, X_INT8), devID);
        const XTensor queries = TensorOf({12, items}, q, devID, own.form.type);
        const XTensor output = Marked({12, items}, own.form.type, devID);
        Context{}.Synchronize();
        RunStage(queries, [&](core::Stages& stages) {
            attention::Attend(stages, {.queries = core::TableOf(queries, 1),
                                       .output = core::TableOf(output, 1),
                                       .spans = static_cast<const attention::Span*>(spanBytes.data),
                                       .memory = {.values = static_cast<std::uintptr_t>(items * unit),
                                                  .positionStride = 2 * items * unit,
                                                  .beamStride = 70 * 2 * items * unit,
                                                  .layer = 1,
                                                  .isAligned = true},
                                       .heads = 2,
                                       .keyHeads = 2,
                                       .headWidth = static_cast<int>(own.form.width),
                                       .scale = own.scale,
                                       .longestSpan = 70,
                                       .isMemorySettled = isMemorySettled});
        });
        EXPECT_TRUE(HoldsNearly(output, expected, kAttentionSlack)) << own.form;
    }
}

TEST_P(AttentionTest, RunsInTheScratchThatADryRunAsksFor) {
    std::mt19937_64 random(7);
    for (int round = 0; round < 12; ++round) {
        const Batch batch(AttentionForm::Random(kFloatTypes[round % 3], 16, random), devID, random,
                          {33, 5, 48}, false);
        std::size_t bytes = 0;
        AttentionOptions options = batch.Options({.dryRun = &bytes});
        options.maxLength = 48;
        const XTensor keys = ShapeOnly(batch.keys.GetShape(), batch.form.type, devID);
        const XTensor shape = Attention(ShapeOnly(batch.queries.GetShape(), batch.form.type, devID), keys,
                                        keys, ShapeOnly({4}, X_INT, devID), options);
        XTensor output = Marked(shape.GetShape(), shape.dataType, devID);
        RunInOwnContext(devID, bytes, [&](const Context& context) {
            options.context = context;
            Attention(batch.queries, batch.keys, batch.values, batch.offsets, output, options);
        });
        EXPECT_TRUE(HoldsNearly(output, batch.Expected(), kAttentionSlack)) << batch.form;
    }
}

TEST(AttentionCpuTest, ARowHasTheSameBitsAloneAndOnAnyThreads) {
    std::mt19937_64 random(8);
    for (int round = 0; round < 8; ++round) {
        const Batch batch(AttentionForm::Random(X_FLOAT, round % 4 == 0 ? 21 : 64, random), -1, random,
                          {7, 130, 14}, true);
        SCOPED_TRACE(batch.form);
        ForEachVectorTarget(-1, [&] {
            const XTensor all = OnThreads(1, [&] { return batch.Run(); });
            EXPECT_TRUE(HaveSameBits(all, OnThreads(3, [&] { return batch.Run(); })));
            for (const std::int64_t row : {0, 6, 7, 8, 41, 136, 150}) {
                const std::int64_t start = *(std::ranges::upper_bound(batch.starts, row) - 1);
                const XTensor keyOffsets = TensorOf({2}, Sizes{start, row + 1}, -1, X_INT);
                AttentionOptions options = batch.Options();
                options.keyOffsets = &keyOffsets;
                const XTensor alone = Attention(SliceView(batch.queries, 0, row, row + 1), batch.keys,
                                                batch.values, TensorOf({2}, {0, 1}, -1, X_INT), options);
                EXPECT_TRUE(HaveSameBits(alone, SelectView(all, 0, row))) << row;
            }
        });
    }
}

TEST_P(AttentionTest, BadOffsetsCostOnlyTheirSequences) {
    // With equal scores, a token gets the mean of its sequence's values.
    const XTensor zeros = TensorOf({7, 1, 1}, Numbers(7), devID);
    const XTensor values = TensorOf({7, 1, 1}, {1, 3, 5, 7, 9, 11, 13}, devID);
    const XTensor good = TensorOf({5}, {0, 2, 3, 4, 6}, devID, X_INT);
    const auto expectFault = [&](const XTensor& offsets, AttentionOptions options, const Fault& fault,
                                 const Numbers& kinds, const Numbers& expected) {
        XTensor output;
        const auto call = [&] { Attention(zeros, zeros, values, offsets, output, options); };
        EXPECT_EQ(FaultOf(devID, call), fault);
        EXPECT_TRUE(HoldsNearly(output, expected, 1e-5));
        XTensor status = Marked({4}, X_INT, devID);
        options.status = &status;
        EXPECT_EQ(FaultOf(devID, call), std::nullopt);
        EXPECT_TRUE(Holds(status, kinds));
    };
    for (const double outside : {-1.0, 8.0, 0x1p32 + 3, -0x1p63}) {
        const XTensor bad = TensorOf({5}, {0, 2, outside, 4, 6}, devID, X_INT64);
        const Numbers expected = {2, 2, 0, 0, 10, 10, 0};
        expectFault(bad, {}, {"Attention", "offsets", kFaultRowLength, 1}, {0, 1, 1, 0}, expected);
        expectFault(good, {.keyOffsets = &bad}, {"Attention", "keyOffsets", kFaultRowLength, 1}, {0, 1, 1, 0},
                    expected);
        const XTensor buckets = TensorOf({3}, {0, outside, 1}, devID, X_INT64);
        const XTensor bias = SelectView(zeros, 2, 0);
        expectFault(good, {.relative = {.bias = &bias, .buckets = &buckets}},
                    {"Attention", "buckets", kFaultIndex, 0}, {2, 2, 2, 2}, Numbers(7));
    }
    expectFault(TensorOf({5}, {0, 4, 2, 6, 6}, devID, X_INT), {},
                {"Attention", "offsets", kFaultRowLength, 1}, {0, 1, 0, 0}, {4, 4, 8, 8, 8, 8, 0});
    expectFault(good, {.maxLength = 1}, {"Attention", "offsets", kFaultRowLength, 0}, {1, 0, 0, 1},
                {0, 0, 5, 7, 0, 0, 0});
}

TEST_P(AttentionTest, RefusesWrongCalls) {
    const auto floats = [&](const Shape& shape) { return Marked(shape, X_FLOAT, devID); };
    XTensor q = floats({3, 4, 2});
    const XTensor offsets = TensorOf({2}, {0, 3}, devID, X_INT);
    const auto with = [&](const AttentionOptions& options) { Attention(q, q, q, offsets, options); };
    const auto withKeys = [&](const XTensor& keys) { Attention(q, keys, keys, offsets); };
    EXPECT_REFUSED(Attention(floats({3, 8}), q, q, offsets), "Attention: the query input has shape [3, 8]");
    EXPECT_REFUSED(Attention(floats({3, 1, 257}), q, q, offsets), "heads of 1 to 256 items");
    EXPECT_REFUSED(
        Attention(WrapStrided(q.data, {(1 << 30) + 1, 1, 1}, {0, 0, 0}, X_FLOAT, devID), q, q, offsets),
        "the queries number 1073741825 but the limit is 1073741824");
    EXPECT_REFUSED(withKeys(floats({3, 3, 2})), "must be [tokens, a divisor of 4, 2]");
    EXPECT_REFUSED(withKeys(floats({3, 2, 1})), "the key input has shape [3, 2, 1]");
    EXPECT_REFUSED(withKeys(floats({5, 2, 2})), "there are 5 keys for 3 queries");
    EXPECT_REFUSED(withKeys(Marked({3, 4, 2}, X_FLOAT16, devID)), "the key input is float16");
    EXPECT_REFUSED(Attention(q, q, floats({3, 2, 2}), offsets), "the value input has shape [3, 2, 2]");
    EXPECT_REFUSED(Attention(q, q, q, SliceView(offsets, 0, 0, 0)), "must be [sequences + 1]");
    EXPECT_REFUSED(Attention(q, q, q, offsets, q), "the output overlaps the query input");
    EXPECT_REFUSED(with({.scale = kNan}), "scale is nan");
    EXPECT_REFUSED(with({.window = -1}), "window is -1");
    EXPECT_REFUSED(with({.maxLength = -1}), "maxLength is -1");

    const XTensor bias = floats({2, 4});
    const XTensor keys = floats({3, 2});
    EXPECT_REFUSED(with({.keyOffsets = &bias}), "the key offset list is float32");
    EXPECT_REFUSED(with({.relative = {.bias = &bias}}), "rows number 2 but must be 2 x reach + 1");
    EXPECT_REFUSED(with({.relative = {.bias = &keys}}), "the relative bias has shape [3, 2]");
    EXPECT_REFUSED(with({.relative = {.bias = &bias, .keys = &keys}}), "must have shape [2, 2]");
    EXPECT_REFUSED(with({.relative = {.buckets = &offsets}}), "no relative bias or keys");
    EXPECT_REFUSED(with({.relative = {.bias = &bias, .buckets = &offsets}}), "the buckets number 2");
    EXPECT_TRUE(IsAllMarked(q));
}

}  // namespace kbest::test::attention_test
