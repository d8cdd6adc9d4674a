// The C functions of Model and Generator, against their C++ classes.
#include <kbest/c_generator.h>

#include <cmath>
#include <list>
#include <vector>

#include "support/c_results.h"
#include "support/random_model.h"

namespace kbest::test::c_generator {

class CGeneratorTest : public CTest {
protected:
    void TearDown() override {
        kbest_translations_destroy(results);
        kbest_job_destroy(job);
        Destroy();
    }

    void Destroy() {
        kbest_generator_destroy(std::exchange(generator, nullptr));
        kbest_model_destroy(std::exchange(model, nullptr));
    }

    // Fills `spec`, `weights` and `options`. The weights are on the device.
    void Describe(const RandomModel& random) {
        const ModelSpec& own = random.form.spec;
        spec = {sizeof(spec),
                own.width,
                static_cast<int>(own.norm),
                own.normEpsilon,
                own.normGainOffset,
                own.outputScale,
                own.encoder.layers > 0 ? Describe(own.encoder) : nullptr,
                Describe(own.decoder)};
        weights.clear();
        for (const auto& [name, tensor] : random.tensors)
            weights.push_back({name.c_str(), C(tensors.emplace_back(CopyToDevice(tensor, devID)))});
        options.device = devID;
    }

    kbest_status CreateModel() {
        return kbest_model_create(&spec, weights.data(), weights.size(), &options, &model);
    }

    void Create() {
        ASSERT_TRUE(IsOk(CreateModel()));
        ASSERT_TRUE(IsOk(kbest_generator_create(model, &limits, &generator)));
    }

    kbest_status Generate() {
        const kbest_request* const requests[] = {&request};
        return kbest_generator_generate(generator, requests, 1, &settings, &results);
    }

    void ExpectGeneratesAs(const Model& twin, const Request& expected,
                           const SearchSettings& expectedSettings) {
        ASSERT_TRUE(IsOk(Generate()));
        EXPECT_GT(results->items[0].hypotheses.count, 0);
        ExpectResults(results, Generator(twin).Generate({expected}, expectedSettings));
    }

    const RandomModel marian{ModelForms(false).front()};
    const Phrase source = {5, 9, 31, 7};
    std::list<XTensor> tensors;
    std::list<kbest_stack_spec> stacks;
    std::list<kbest_attention_spec> attentions;
    std::vector<kbest_weight> weights;
    kbest_model_spec spec = KBEST_MODEL_SPEC_INIT;
    kbest_model_options options = KBEST_MODEL_OPTIONS_INIT;
    kbest_generator_options limits = KBEST_GENERATOR_OPTIONS_INIT;
    kbest_search_settings settings = KBEST_SEARCH_SETTINGS_INIT;
    kbest_request request = KBEST_REQUEST_INIT;
    kbest_model* model = nullptr;
    kbest_generator* generator = nullptr;
    kbest_job* job = nullptr;
    const kbest_translations* results = nullptr;

private:
    const kbest_attention_spec* Describe(const AttentionSpec& own) {
        if (own.heads == 0) return nullptr;
        return &attentions.emplace_back(kbest_attention_spec{sizeof(kbest_attention_spec), own.heads,
                                                             own.keyHeads, own.headWidth, own.scale,
                                                             own.hasHeadNorms});
    }

    const kbest_stack_spec* Describe(const StackSpec& own) {
        return &stacks.emplace_back(kbest_stack_spec{sizeof(kbest_stack_spec),
                                                     own.layers,
                                                     own.vocabulary,
                                                     own.embeddingScale,
                                                     static_cast<int>(own.positions),
                                                     own.maxPositions,
                                                     own.positionOffset,
                                                     own.unplacedToken,
                                                     own.relativeReach,
                                                     own.relativeBuckets,
                                                     Describe(own.selfAttention),
                                                     Describe(own.sourceAttention),
                                                     own.windows.data(),
                                                     own.feedForwardWidth,
                                                     static_cast<int>(own.activation),
                                                     own.isGated,
                                                     own.isPreNorm,
                                                     own.hasEmbeddingNorm,
                                                     own.hasFinalNorm,
                                                     own.hasDenseConnections,
                                                     own.hasRelativeKeys,
                                                     own.norm.has_value(),
                                                     static_cast<int>(own.norm.value_or(NormKind::Layer)),
                                                     0});
    }
};
KBEST_TEST_ON_ALL_DEVICES(CGeneratorTest);

TEST_P(CGeneratorTest, RunsEveryFormAsCppDoes) {
    for (const ModelForm& form : ModelForms(false)) {
        SCOPED_TRACE(form.name);
        const RandomModel random(form);
        Describe(random);
        ASSERT_NO_FATAL_FAILURE(Create());
        tensors.clear();
        const Request own = form.spec.encoder.layers > 0 ? Request{.source = source, .maxLength = 8}
                                                         : Request{.prompt = source, .maxLength = 8};
        request.source = WordsOf(own.source);
        request.prompt = WordsOf(own.prompt);
        request.max_length = own.maxLength;
        ExpectGeneratesAs(random.Load({.devID = devID}), own, {});
        Destroy();
    }
}

TEST_P(CGeneratorTest, StartsFromTheDefaultsOfCpp) {
    kbest_attention_spec heads = KBEST_ATTENTION_SPEC_INIT;
    heads.heads = 2;
    kbest_stack_spec stack = KBEST_STACK_SPEC_INIT;
    stack.layers = 1;
    stack.vocabulary = 40;
    stack.self_attention = &heads;
    stack.feed_forward_width = 8;
    const RandomModel random(
        {"",
         {.width = 8,
          .decoder = {.layers = 1, .vocabulary = 40, .selfAttention = {.heads = 2}, .feedForwardWidth = 8}}});
    Describe(random);
    spec = KBEST_MODEL_SPEC_INIT;
    spec.width = 8;
    spec.decoder = &stack;
    ASSERT_TRUE(IsOk(kbest_model_create(&spec, weights.data(), weights.size(), nullptr, &model)));
    ASSERT_TRUE(IsOk(kbest_generator_create(model, nullptr, &generator)));
    ExpectGeneratesAs(random.Load({}), {}, {});
}

TEST_P(CGeneratorTest, PassesEverySettingAndRule) {
    Describe(marian);
    options.compute_type = KBEST_BFLOAT16;
    ASSERT_NO_FATAL_FAILURE(Create());
    const Model twin = marian.Load({.devID = devID, .computeType = X_BFLOAT16});
    request.source = WordsOf(source);
    request.max_length = 9;
    ASSERT_TRUE(IsOk(Generate()));
    // Bans must hit words that the model would choose, or their loss would not show.
    const kbest_words unruled = results->items[0].hypotheses.items[0].words;
    const Phrase liked(unruled.items, unruled.items + unruled.count);
    kbest_translations_destroy(std::exchange(results, nullptr));

    const Phrase first = {liked[0]};
    const Phrase pair = {liked[1], liked[2]};
    const Phrase rare = {41, 42};
    const kbest_words lists[] = {WordsOf(pair), WordsOf(rare)};
    const kbest_phrases term = {&lists[1], 1};
    const auto expectSame = [&](const Request& own, const SearchSettings& ownSettings) {
        request.source = WordsOf(source);
        request.max_length = 9;
        Request whole = own;
        whole.source = source;
        whole.maxLength = 9;
        ExpectGeneratesAs(twin, whole, ownSettings);
        request = KBEST_REQUEST_INIT;
        settings = KBEST_SEARCH_SETTINGS_INIT;
    };

    request.banned_words = WordsOf(first);
    expectSame({.bannedWords = first}, {});
    request.banned_sequences = {lists, 1};
    expectSame({.bannedSequences = {pair}}, {});
    settings.banned_words = WordsOf(first);
    settings.renormalize = 1;
    expectSame({}, {.bannedWords = first, .renormalize = true});
    settings.banned_sequences = {lists, 1};
    expectSame({}, {.bannedSequences = {pair}});
    request.required_phrases = {&term, 1};
    settings.length_penalty_with_phrases = 0;
    expectSame({.requiredPhrases = {{rare}}}, {.lengthPenaltyWithPhrases = false});
    request.prefix = WordsOf(rare);
    settings.shortlist = WordsOf(rare);
    expectSame({.prefix = rare}, {.shortlist = rare});
    request.target = WordsOf(rare);
    expectSame({.target = rare}, {});

    request.min_length = 4;
    settings.beams = 5;
    settings.n_best = 3;
    settings.start_word = 6;
    settings.end_words = WordsOf(first);
    settings.forced_last_word = 11;
    settings.length_penalty = KBEST_LENGTH_PENALTY_GNMT;
    settings.length_exponent = 2;
    settings.stop_rule = KBEST_STOP_LIST_FULL;
    settings.no_repeat_ngram_size = 2;
    settings.repetition_penalty = 1.25F;
    expectSame({.minLength = 4}, {.beams = 5,
                                  .nBest = 3,
                                  .startWord = 6,
                                  .endWords = first,
                                  .forcedLastWord = 11,
                                  .lengthPenalty = LengthPenalty::Gnmt,
                                  .lengthExponent = 2,
                                  .stopRule = StopRule::ListFull,
                                  .noRepeatNgramSize = 2,
                                  .repetitionPenalty = 1.25F});

    for (const SamplingSettings& own : {SamplingSettings{},
                                        {.temperature = 3, .topK = 4},
                                        {.topP = 0.5F},
                                        {.minP = 0.5F},
                                        {.epsilon = 0.1F}}) {
        request.seed = 17;
        settings.beams = settings.sample = 1;
        settings.n_best = 4;
        settings.temperature = own.temperature;
        settings.top_k = own.topK;
        settings.top_p = own.topP;
        settings.min_p = own.minP;
        settings.epsilon = own.epsilon;
        expectSame({.seed = 17}, {.beams = 1, .nBest = 4, .sampling = own});
    }
}

TEST_P(CGeneratorTest, BorrowsWeightsAndReportsANaNInItsSentence) {
    Describe(marian);
    options.borrows_weights = 1;
    ASSERT_NO_FATAL_FAILURE(Create());
    request.source = WordsOf(source);
    request.max_length = 4;
    ASSERT_TRUE(IsOk(Generate()));
    EXPECT_EQ(results->items[0].fault, KBEST_FAULT_NONE);
    kbest_translations_destroy(std::exchange(results, nullptr));

    tensors.front().SetDataFixed(NAN);
    ASSERT_TRUE(IsOk(kbest_synchronize(devID, nullptr)));
    ASSERT_TRUE(IsOk(Generate()));
    ExpectResults(results, {{.hypotheses = {}, .fault = kFaultScore}});
}

TEST_P(CGeneratorTest, AJobOutlivesItsGeneratorAndModel) {
    Describe(marian);
    ASSERT_NO_FATAL_FAILURE(Create());
    request.source = WordsOf(source);
    ASSERT_TRUE(IsOk(kbest_generator_submit(generator, &request, nullptr, &job)));
    Destroy();
    ASSERT_TRUE(IsOk(kbest_job_results(job, &results)));
    ExpectResults(results, Generator(marian.Load({.devID = devID})).Generate({{.source = source}}, {}));
}

TEST_P(CGeneratorTest, RefusesAWrongModel) {
    const auto expectRefusal = [&](const char* text) {
        ExpectFailure(CreateModel(), KBEST_INVALID_ARGUMENT, text);
        EXPECT_EQ(model, nullptr);
        Describe(marian);
        options.compute_type = KBEST_FLOAT32;
        options.threads = 0;
    };
    Describe(marian);
    weights.push_back({"decoder.0.feed_forward.expand.bais", weights[0].tensor});
    expectRefusal(
        "kbest_model_create: the spec has no place for the weight decoder.0.feed_forward.expand.bais");
    weights.push_back(weights[0]);
    expectRefusal("two weights are named decoder.0.");
    weights[3].name = nullptr;
    expectRefusal("the name of weight 3 is NULL");
    weights[0].tensor = nullptr;
    expectRefusal(".bias is NULL");
    weights.clear();
    expectRefusal("decoder.embedding of shape [53, 21] is missing");
    spec.decoder = nullptr;
    expectRefusal("decoder.layers is 0");
    stacks.back().layers = INT64_MAX;
    expectRefusal("decoder.layers is 9223372036854775807");
    attentions.back().struct_size = 0;
    expectRefusal("decoder.source_attention: struct_size is 0");
    options.compute_type = 99;
    expectRefusal("compute_type is 99 but must be in [0, 12]");
    options.threads = -1;
    expectRefusal("threads is -1");

    ExpectFailure(kbest_model_create(nullptr, nullptr, 0, nullptr, &model), KBEST_INVALID_ARGUMENT,
                  "spec is NULL");
    ExpectFailure(kbest_model_create(&spec, nullptr, 2, nullptr, &model), KBEST_INVALID_ARGUMENT,
                  "weights is NULL");
    ExpectFailure(kbest_model_create(&spec, nullptr, 0, nullptr, nullptr), KBEST_INVALID_ARGUMENT,
                  "model is NULL");
}

TEST_P(CGeneratorTest, RefusesAWrongCall) {
    const auto expectRefusal = [](kbest_status status, const char* text) {
        ExpectFailure(status, KBEST_INVALID_ARGUMENT, text);
    };
    Describe(marian);
    limits.max_cache_bytes = 64;
    ASSERT_NO_FATAL_FAILURE(Create());
    kbest_generator* other = generator;
    expectRefusal(kbest_generator_create(nullptr, nullptr, &other), "model is NULL");
    EXPECT_EQ(other, nullptr);
    limits.max_batch_rows = -1;
    expectRefusal(kbest_generator_create(model, &limits, &other), "maxBatchRows is -1");
    limits = {sizeof(limits), 0, 0, -2};
    expectRefusal(kbest_generator_create(model, &limits, &other), "maxQueuedRequests is -2");

    const kbest_request* const none[] = {nullptr};
    expectRefusal(kbest_generator_generate(generator, none, 1, nullptr, &results), "request 0 is NULL");
    expectRefusal(kbest_generator_generate(generator, nullptr, 1, nullptr, &results), "requests is NULL");
    expectRefusal(kbest_generator_generate(nullptr, none, 0, nullptr, &results), "generator is NULL");
    expectRefusal(kbest_generator_submit(generator, nullptr, nullptr, &job), "request is NULL");
    expectRefusal(Generate(), "sentence 0: the source has 0 tokens");
    request.source = {nullptr, 2};
    expectRefusal(Generate(), "source has a list of 2 items at NULL");
    request.source = WordsOf(source);
    expectRefusal(Generate(), "maxCacheBytes is 64");
    settings.reserved = 1;
    ExpectFailure(Generate(), KBEST_UNSUPPORTED, "settings: reserved is 1");
    EXPECT_EQ(results, nullptr);

    ASSERT_TRUE(IsOk(kbest_generator_generate(generator, nullptr, 0, nullptr, &results)));
    ExpectResults(results, {});
}

}  // namespace kbest::test::c_generator
