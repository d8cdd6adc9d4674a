// Every form of model against the float64 reference, and what a Model refuses.
#include <kbest/generator.h>

#include "support/devices.h"
#include "support/errors.h"
#include "support/transformer_reference.h"

namespace kbest::test::model_test {

using testing::FloatNear;
using testing::Pointwise;

// The root of the mean square. The scores of two different words lie about 2 apart.
double ErrorBetween(const std::vector<float>& scores, const std::vector<double>& expected) {
    EXPECT_EQ(scores.size(), expected.size());
    double sum = 0;
    for (std::size_t i = 0; i < expected.size(); ++i) sum += std::pow(scores.at(i) - expected[i], 2);
    return std::sqrt(sum / static_cast<double>(expected.size()));
}

class ModelTest : public DeviceTest {
protected:
    template <class Check>
    static void ForEachForm(const Check& check) {
        for (const bool isAligned : {false, true}) {
            for (const ModelForm& form : ModelForms(isAligned)) {
                SCOPED_TRACE(form.name + (isAligned ? ", aligned" : ", odd"));
                check(RandomModel(form));
            }
        }
    }

    // The third is longer than any distance that has a bucket of its own, and holds NLLB's unplaced token.
    static std::vector<Request> ScoredRequests(const RandomModel& model) {
        std::vector<Request> requests{model.RequestOf(1, 1), model.RequestOf(7, 2), model.RequestOf(37, 3)};
        requests[0].target = {4};
        requests[1].target = {9, 30, 9, 2};
        for (std::int64_t i = 0; i < 35; ++i) requests[2].target.push_back(i * 5 % 53);
        if (!requests[2].source.empty()) requests[2].source[3] = 5;
        return requests;
    }

    static void ExpectScores(const RandomModel& model, const ModelOptions& options, double tolerance) {
        const std::vector<Request> requests = ScoredRequests(model);
        const Generator generator(model.Load(options), {.maxBatchRows = 20});
        const std::vector<Generated> results =
            generator.Generate(requests, {.startWord = 1, .endWords = {2}});
        for (std::size_t i = 0; i < requests.size(); ++i) {
            const Hypothesis& scored = results[i].hypotheses.at(0);
            const std::vector<double> expected = TransformerReference(model).WordScores(requests[i], 1);
            EXPECT_EQ(scored.words, requests[i].target);
            EXPECT_LE(ErrorBetween(scored.wordScores, expected), tolerance) << "sentence " << i;
            EXPECT_NEAR(scored.score, std::reduce(expected.begin(), expected.end()) / expected.size(),
                        tolerance);
            EXPECT_EQ(scored.hasEndWord, i == 1);
        }
    }

    // Rounding may change which words win, so the steps are judged by what they gave to the words that won.
    static void ExpectSteps(const RandomModel& model, const ModelOptions& options, std::size_t count,
                            double tolerance) {
        std::vector<Request> requests;
        for (unsigned i = 0; i < count; ++i) requests.push_back(model.RequestOf(1 + i % 9, i, 3 + i % 5));
        const SearchSettings settings{.startWord = 1, .bannedWords = {5}};
        const std::vector<Generated> results = Generator(model.Load(options)).Generate(requests, settings);
        for (std::size_t i = 0; i < count; i += 1 + count / 5) {
            const Hypothesis& best = results[i].hypotheses.at(0);
            requests[i].target = best.words;
            if (std::ranges::count(requests[i].prompt, 5) > 0) continue;
            EXPECT_LE(ErrorBetween(best.wordScores, TransformerReference(model).WordScores(requests[i], 1)),
                      tolerance);
        }
    }
};
KBEST_TEST_ON_ALL_DEVICES(ModelTest);
using DeferredNormTest = ModelTest;
INSTANTIATE_TEST_SUITE_P(Gpu, DeferredNormTest, testing::Values(0));

TEST_P(ModelTest, ScoresAsTheReference) {
    ForEachForm([&](const RandomModel& model) {
        ExpectScores(model, {.devID = devID}, 5e-5);
        ExpectScores(model, {.devID = devID, .borrowsWeights = true}, 5e-5);
    });
}

TEST_P(ModelTest, SearchesAsTheReference) {
    ForEachForm([&](const RandomModel& model) {
        // The third outgrows its first cache, and the fourth reads a prompt.
        std::vector<Request> requests{model.RequestOf(1, 4, 5), model.RequestOf(19, 5, 8),
                                      model.RequestOf(2, 6, 24), model.RequestOf(6, 7, 6)};
        requests[2].bannedWords = {2};
        requests[3].prompt = {1, 17, 8, 40};
        const SearchSettings settings{.beams = 3, .nBest = 3, .startWord = 1, .endWords = {2}};
        const std::vector<Generated> results =
            Generator(model.Load({.devID = devID})).Generate(requests, settings);
        for (std::size_t i = 0; i < requests.size(); ++i) {
            const std::vector<Hypothesis> expected =
                TransformerReference(model).Search(requests[i], settings);
            ASSERT_EQ(results[i].hypotheses.size(), 3U);
            for (std::size_t rank = 0; rank < 3; ++rank) {
                const Hypothesis& found = results[i].hypotheses[rank];
                EXPECT_EQ(found.words, expected[rank].words) << "sentence " << i;
                EXPECT_THAT(found.wordScores, Pointwise(FloatNear(2e-4), expected[rank].wordScores));
                EXPECT_NEAR(found.score, expected[rank].score, 1e-4);
            }
        }
    });
}

TEST_P(ModelTest, NarrowTypesStayClose) {
    const auto toleranceOf = [](TENSOR_DATA_TYPE type) {
        return type == X_FLOAT16 ? 0.02 : type == X_BFLOAT16 ? 0.15 : 0.35;
    };
    ForEachForm([&](const RandomModel& model) {
        for (const TENSOR_DATA_TYPE type : {X_BFLOAT16, devID < 0 ? X_INT8 : X_FLOAT16}) {
            SCOPED_TRACE(DataTypeName(type));
            ExpectScores(model, {.devID = devID, .computeType = type}, toleranceOf(type));
            for (const std::size_t count : {1, 4, 30})
                ExpectSteps(model, {.devID = devID, .computeType = type}, count, toleranceOf(type));
        }
        ExpectSteps(model, {.devID = devID, .computeType = X_FLOAT16, .borrowsWeights = true}, 2, 0.02);
    });
}

// The counts reach both of Dense's kernels. An odd feed-forward block goes to cuBLAS, between blocks that do
// not.
TEST_P(DeferredNormTest, StaysClose) {
    for (ModelForm form : WideModelForms()) {
        for (const std::int64_t feedForwardWidth : {1104, 37}) {
            SCOPED_TRACE(MakeMessage(form.name, " with ", feedForwardWidth));
            form.spec.decoder.feedForwardWidth = feedForwardWidth;
            const RandomModel model(form);
            for (const auto& [type, tolerance] : {std::pair{X_FLOAT16, 0.02}, {X_BFLOAT16, 0.15}}) {
                ExpectScores(model, {.devID = devID, .computeType = type}, tolerance);
                for (const std::size_t count : {1, 3, 30, 250})
                    ExpectSteps(model, {.devID = devID, .computeType = type}, count, tolerance);
            }
        }
    }
}

// These rows take the taller and the wider tiles, and have more moments than a lane loads at once.
TEST_P(DeferredNormTest, StaysCloseInAVeryWideModel) {
    for (const int number : {0, 3}) {
        ModelForm form = WideModelForms()[number];
        form.spec.width = 2112;
        form.spec.encoder.layers = form.spec.decoder.layers = 1;
        for (AttentionSpec* heads : {&form.spec.encoder.selfAttention, &form.spec.decoder.selfAttention,
                                     &form.spec.decoder.sourceAttention})
            *heads = {.heads = 2, .headWidth = 64};
        const RandomModel model(form);
        for (const std::size_t count : {1, 3, 12, 40, 250}) {
            SCOPED_TRACE(MakeMessage(form.name, " with ", count, " sentences"));
            ExpectSteps(model, {.devID = devID, .computeType = X_FLOAT16}, count, 0.02);
        }
    }
}

TEST_P(ModelTest, AVeryNarrowModelRunsInSixteenBits) {
    ModelForm form = ModelForms(false)[0];
    form.spec.width = 12;
    ExpectScores(RandomModel(form), {.devID = devID, .computeType = X_BFLOAT16}, 0.15);
}

// A pre-norm model's stream may be far outside float16's range, and the gains of a norm may be tiny.
TEST_P(ModelTest, Float16KeepsALargeStreamAndSmallGains) {
    const ModelOptions options{.devID = devID, .computeType = devID < 0 ? X_FLOAT : X_FLOAT16};
    ModelForm form = WideModelForms()[2];
    form.spec.decoder.hasEmbeddingNorm = false;
    form.spec.decoder.embeddingScale = 1e6;
    ExpectScores(RandomModel(form), options, 0.02);

    RandomModel model(WideModelForms()[2]);
    for (auto& [name, tensor] : model.tensors) {
        const float factor = name.find("feed_forward.norm") != name.npos ? 0x1p-11F
                             : name.ends_with("expand.weight")           ? 0x1p11F
                                                                         : 1;
        for (float& item : std::span(tensor.MutableData<float>(), tensor.unitNum)) item *= factor;
    }
    ExpectScores(model, options, 0.02);
}

// A GPU then gives a sentence's beams one warp, which holds 32 keys or fewer at a time.
TEST_P(ModelTest, ManyBeamsAtOnceStayClose) {
    for (const int form : {2, 3, 5}) {
        const RandomModel model(ModelForms(true)[form]);
        const Generator generator(
            model.Load({.devID = devID, .computeType = devID < 0 ? X_FLOAT : X_FLOAT16}));
        for (const std::int64_t beams : {3, 11}) {
            const Request request = model.RequestOf(4, 2, 45);
            const std::vector<Request> requests(devID < 0 ? 2 : 600 / beams, request);
            const SearchSettings settings{.beams = beams, .nBest = beams, .startWord = 1, .bannedWords = {5}};
            const std::vector<Generated> results = generator.Generate(requests, settings);
            ASSERT_EQ(std::ssize(results.back().hypotheses), beams);
            for (const Hypothesis& found : results.back().hypotheses) {
                Request scored = request;
                scored.target = found.words;
                EXPECT_LE(ErrorBetween(found.wordScores, TransformerReference(model).WordScores(scored, 1)),
                          0.03)
                    << model.form.name << " with " << beams << " beams";
            }
        }
    }
}

TEST_P(ModelTest, AnEditToBorrowedWeightsIsSeen) {
    RandomModel model(ModelForms(true)[1]);
    std::map<std::string, XTensor> owned;
    const auto lend = [&](const std::string& name, const Shape& /*shape*/) {
        return View(owned[name] = CopyToDevice(model.tensors.at(name), devID));
    };
    const Generator generator(Model(model.form.spec, lend, {.devID = devID, .borrowsWeights = true}),
                              {.maxBatchRows = 2000});
    for (const Phrase& shortlist : {Phrase{}, Phrase{11, 12, 13}}) {
        for (const std::int64_t word : {11, 12}) {
            owned["output.bias"].SetDataFixed(0);
            owned["output.bias"].Set(100, word);
            const Job job = generator.Submit(model.RequestOf(3, 1, 2), {.shortlist = shortlist});
            EXPECT_EQ(job.Get().hypotheses.at(0).words, Phrase(2, word));
        }
    }

    // So many beams make a step long enough to hold the cancellation, the edit and the next request, for
    // which the batch has a second slot.
    const SearchSettings slow{.beams = 1000, .shortlist = {11, 12, 13}};
    Request cancelled = model.RequestOf(3, 1, 80);
    cancelled.prefix = {13};
    for (const std::int64_t word : {11, 12, 11}) {
        const Job job = generator.Submit(cancelled, slow);
        EXPECT_EQ(job.SettledWords(0).at(0), 13);
        job.Cancel();
        owned["output.bias"].Set(0, 23 - word);
        owned["output.bias"].Set(100, word);
        EXPECT_EQ(generator.Submit(model.RequestOf(3, 1, 2), slow).Get().hypotheses.at(0).words,
                  Phrase(2, word));
    }
}

TEST(ModelErrorTest, NamesTheTensor) {
    RandomModel model(ModelForms(false)[0]);
    const std::string name = "decoder.1.feed_forward.contract.weight";
    model.tensors[name] = MakeTensor({37, 21});
    EXPECT_REFUSED((void)model.Load({}),
                   "Model: " + name + " has shape [37, 21] but must have shape [21, 37]");
    model.tensors[name] = MakeTensor({21, 37}, X_INT);
    EXPECT_REFUSED((void)model.Load({}), name + " is int32");
    model.tensors.erase(name);
    EXPECT_REFUSED((void)model.Load({}), name + " of shape [21, 37] is missing");
}

TEST(ModelErrorTest, NamesTheMemberAndItsLimit) {
    const RandomModel good(ModelForms(false)[0]);
    const auto expectRefused = [&](const auto& change, const char* text) {
        RandomModel model = good;
        ModelOptions options;
        change(model.form.spec, options);
        EXPECT_REFUSED((void)model.Load(options), text);
    };
    expectRefused([](auto& spec, auto&) { spec.width = 0; }, "Model: width is 0 but must be in [1, ");
    expectRefused([](auto& spec, auto&) { spec.decoder.layers = 1025; },
                  "decoder.layers is 1025 but must be in [1, 1024]");
    expectRefused([](auto& spec, auto&) { spec.encoder.selfAttention = {.heads = 2}; },
                  "encoder.selfAttention.heads is 2 but must divide the width of 21");
    expectRefused([](auto& spec, auto&) { spec.decoder.sourceAttention.keyHeads = 2; },
                  "keyHeads is 2 but must divide the 3 heads");
    expectRefused([](auto& spec, auto&) { spec.decoder.selfAttention.headWidth = 257; },
                  "is 257 but must be in [1, 256]");
    expectRefused([](auto& spec, auto&) { spec.encoder.hasRelativeKeys = true; },
                  "encoder.relativeReach is 0");
    expectRefused([](auto& spec, auto&) { spec.decoder.norm = NormKind{3}; }, "decoder.norm is 3");
    expectRefused(
        [](auto& spec, auto&) {
            spec.decoder.positions = Positions::RelativeBuckets;
            spec.decoder.relativeBuckets = 8;
            spec.decoder.hasRelativeKeys = true;
        },
        "decoder.hasRelativeKeys is set");
    expectRefused([](auto& spec, auto&) { spec.decoder.maxPositions = 0; }, "decoder.maxPositions is 0");
    expectRefused([](auto& spec, auto&) { spec.decoder.windows = {1}; },
                  "windows has 1 entries but must have none or 2");
    expectRefused([](auto& spec, auto&) { spec.normEpsilon = NAN; }, "normEpsilon is nan");
    expectRefused([](auto&, auto& options) { options.computeType = X_FLOAT16; },
                  "computeType on the CPU is float16");
    expectRefused([](auto&, auto& options) { options.threads = -1; }, "threads is -1");
}

}  // namespace kbest::test::model_test
