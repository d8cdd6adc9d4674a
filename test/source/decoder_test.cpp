// What serves a caller who has an encoder or a search of its own: encoded sources, padded prompts and
// Decoder.
#include <kbest/decoder.h>

#include <deque>
#include <tuple>

#include "support/devices.h"
#include "support/errors.h"
#include "support/transformer_reference.h"

namespace kbest::test::decoder_test {

using testing::FloatNear;
using testing::Pointwise;

class DecoderTest : public DeviceTest {
protected:
    [[nodiscard]] Model WithoutEncoder(const RandomModel& model) const {
        RandomModel decoder = model;
        decoder.form.spec.encoder = {};
        return decoder.Load({.devID = devID, .borrowsWeights = true});
    }

    // The source's tokens give way to the reference's encoding of them, as a transposed view.
    [[nodiscard]] Request Encoded(const RandomModel& model, Request request) const {
        const TransformerReference::Matrix rows = TransformerReference(model).Encode(request.source);
        if (rows.empty()) return request;
        XTensor columns = MakeTensor({model.form.spec.width, std::ssize(rows)});
        for (std::int64_t i = 0; i < columns.unitNum; ++i)
            columns.Set(static_cast<float>(rows[i % rows.size()][i / rows.size()]), i);
        request.source.clear();
        request.encodedSource =
            std::make_shared<XTensor>(TransposeView(kept.emplace_back(CopyToDevice(columns, devID)), 0, 1));
        return request;
    }

    [[nodiscard]] XTensor Indices(const Phrase& items) const {
        XTensor tensor = MakeTensor({std::ssize(items)}, X_INT64, devID);
        tensor.SetData(items.data(), tensor.unitNum);
        return tensor;
    }

    [[nodiscard]] std::vector<std::vector<float>> Predict(Decoder& decoder, std::int64_t rows) const {
        XTensor logits = MakeTensor({rows, kWords}, X_FLOAT, devID);
        decoder.Predict(logits);
        const XTensor host = CopyToDevice(logits, -1);
        std::vector<std::vector<float>> found;
        for (const float* row = host.Data<float>(); std::ssize(found) < rows; row += kWords)
            found.emplace_back(row, row + kWords);
        return found;
    }

    static constexpr std::int64_t kWords = 53;
    mutable std::deque<XTensor> kept;
    const SearchSettings settings{.beams = 3, .nBest = 3, .startWord = 1, .endWords = {2}};
};
KBEST_TEST_ON_ALL_DEVICES(DecoderTest);

TEST_P(DecoderTest, PredictsAsTheReferenceWhileRowsChangeParents) {
    // The steps outgrow the first caches.
    constexpr std::int64_t kSteps = 21;
    for (const ModelForm& form : ModelForms(true)) {
        SCOPED_TRACE(form.name);
        const RandomModel model(form);
        const TransformerReference reference(model);
        std::vector<Request> requests{model.RequestOf(1, 1, kSteps), model.RequestOf(9, 2, kSteps)};
        if (form.spec.encoder.layers > 0) requests[0].prompt = {1};
        if (form.spec.encoder.layers > 0) requests[1].prompt = {1, 17, 8};
        std::vector<Phrase> rows{requests[0].prompt, requests[0].prompt, requests[1].prompt,
                                 requests[1].prompt};
        Decoder decoder(WithoutEncoder(model), {Encoded(model, requests[0]), Encoded(model, requests[1])}, 2);
        std::mt19937 random(3);
        for (std::int64_t step = 0; step < kSteps; ++step) {
            const auto found = Predict(decoder, 4);
            const std::vector<Phrase> before = rows;
            Phrase words;
            Phrase parents;
            for (std::size_t row = 0; row < 4; ++row) {
                if (step % 10 == 0) {
                    const auto source = reference.Encode(requests[row / 2].source);
                    const auto expected = reference.Logits(source, before[row], true).back();
                    EXPECT_THAT(found[row], Pointwise(FloatNear(5e-4F), expected)) << step << ", row " << row;
                }
                parents.push_back(
                    static_cast<std::int64_t>(step % 3 == 0 ? row : row / 2 * 2 + random() % 2));
                rows[row] = before[parents.back()];
                rows[row].push_back(words.emplace_back(6 + random() % 40));
            }
            const XTensor parentRows = Indices(parents);
            decoder.Append(Indices(words), step % 3 == 0 ? nullptr : &parentRows);
        }
        EXPECT_REFUSED((void)Predict(decoder, 4), "Decoder: it has predicted 21 words");
    }
}

TEST_P(DecoderTest, ABadChoiceCostsItsRowAlone) {
    const RandomModel model(ModelForms(true).back());
    Decoder decoder(model.Load({.devID = devID}), {model.RequestOf(3, 1), model.RequestOf(4, 2)}, 2);
    std::ignore = Predict(decoder, 4);
    const XTensor parents = Indices({0, 1, 1, 3});
    decoder.Append(Indices({7, kWords, 7, 7}), &parents);
    const auto found = Predict(decoder, 4);
    for (const int row : {0, 1, 2, 3}) EXPECT_EQ(std::isnan(found[row][0]), row == 1 || row == 2) << row;
}

TEST_P(DecoderTest, RefusesAWrongCallAndGoesOn) {
    const RandomModel random(ModelForms(true).back());
    const Model model = random.Load({.devID = devID});
    const Request request = random.RequestOf(3, 1);
    EXPECT_REFUSED(Decoder(model, {}, 1), "Decoder: the number of requests is 0");
    EXPECT_REFUSED(Decoder(model, {request}, 0), "Decoder: beams is 0");
    EXPECT_REFUSED(Decoder(model, {request, {}}, 1), "Decoder: sentence 1: the prompt has 0 tokens");
    EXPECT_REFUSED(Decoder(model, {{.prompt = {kWords}}}, 1), "the prompt holds 53");
    std::size_t bytes = 0;
    EXPECT_REFUSED(Decoder(model, {request}, 1, {.dryRun = &bytes}), "asks for a dry run");

    Decoder decoder(model, {request}, 2);
    EXPECT_REFUSED(decoder.Append(Indices({3, 4})), "Append must follow a Predict");
    EXPECT_REFUSED((void)Predict(decoder, 3), "logits");
    const auto first = Predict(decoder, 2);
    EXPECT_REFUSED(decoder.Append(Indices({3})), "words");
    EXPECT_EQ(Predict(decoder, 2), first);
}

TEST_P(DecoderTest, AGeneratorSearchesAndScoresOnEncodedSources) {
    const RandomModel model(ModelForms(false).front());
    std::vector<Request> requests{model.RequestOf(1, 1), model.RequestOf(19, 2), model.RequestOf(5, 3)};
    requests[2].target = {9, 30, 2};
    const std::vector<Generated> expected = Generator(model.Load({})).Generate(requests, settings);
    for (Request& request : requests) request = Encoded(model, request);
    const std::vector<Generated> found = Generator(WithoutEncoder(model)).Generate(requests, settings);
    for (std::size_t i = 0; i < requests.size(); ++i) {
        const Hypothesis& best = found[i].hypotheses.at(0);
        EXPECT_EQ(best.words, expected[i].hypotheses.at(0).words);
        EXPECT_THAT(best.wordScores, Pointwise(FloatNear(2e-4F), expected[i].hypotheses[0].wordScores));
    }
}

TEST_P(DecoderTest, AGeneratorRefusesAWrongEncodedSource) {
    const RandomModel model(ModelForms(true).front());
    const Generator generator(WithoutEncoder(model));
    const auto submit = [&](const Shape& shape, TENSOR_DATA_TYPE type) {
        const auto source = std::make_shared<XTensor>(MakeTensor(shape, type, devID));
        std::ignore = generator.Submit({.encodedSource = source}, settings);
    };
    EXPECT_REFUSED(submit({3, 47}, X_FLOAT), "but must be [1 to 131072, 48]");
    EXPECT_REFUSED(submit({0, 48}, X_FLOAT), "but must be [1 to 131072, 48]");
    EXPECT_REFUSED(submit({3, 48}, X_INT), "must be float32, float16 or bfloat16");
    EXPECT_REFUSED((void)generator.Submit({}, settings), "encodedSource is null");
    EXPECT_REFUSED((void)generator.Submit({.source = {4}}, settings), "the model has no encoder");
    Request both = Encoded(model, model.RequestOf(3, 1));
    both.source = {4};
    EXPECT_REFUSED((void)Generator(model.Load({.devID = devID})).Submit(both, settings),
                   "encodedSource is set but the model has its own encoder");
}

TEST_P(DecoderTest, OnlyTheRulesSeeAPromptsPadding) {
    const RandomModel model(ModelForms(true).back());
    const Generator generator(model.Load({.devID = devID}));
    const auto best = [&](const Request& request, std::int64_t ngramSize) {
        const SearchSettings own{.beams = 1, .noRepeatNgramSize = ngramSize};
        return generator.Submit(request, own).Get().hypotheses.at(0).words;
    };
    Request request = model.RequestOf(4, 1, 5);
    const Phrase plain = best(request, 0);
    const Phrase unrepeated = best(request, 1);
    request.prompt.insert(request.prompt.begin(), 2, unrepeated[0]);
    request.promptPadding = 2;
    EXPECT_EQ(best(request, 0), plain);
    EXPECT_NE(best(request, 1)[0], unrepeated[0]);
    request.promptPadding = 6;
    EXPECT_REFUSED(best(request, 0), "promptPadding is 6 but must be in [0, 5]");
}

}  // namespace kbest::test::decoder_test
