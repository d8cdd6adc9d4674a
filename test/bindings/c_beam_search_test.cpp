// The C functions of BeamSearch give what the class gives.
#include <kbest/c_beam_search.h>

#include <memory>

#include "support/c_calls.h"
#include "support/search_decoder.h"

namespace kbest::test::searching::c_test {

// These are the ABI. No struct may end in padding, where a later field would land.
static_assert(sizeof(kbest_search_options) == 208 && offsetof(kbest_search_options, logit_bias) == 200 &&
              std::has_unique_object_representations_v<kbest_search_sentence> &&
              std::has_unique_object_representations_v<kbest_search_batch> && sizeof(kbest_hypothesis) == 40);

using Search = std::unique_ptr<kbest_search, decltype(&kbest_search_destroy)>;

class CBeamSearchTest : public CTest {
protected:
    Search Create(const Case& c, const kbest_search_options* options, const kbest_search_batch* batch) const {
        kbest_search* search = nullptr;
        EXPECT_TRUE(
            IsOk(kbest_search_create(c.sentences, c.vocabulary, devID, options, batch, nullptr, &search)));
        return {search, kbest_search_destroy};
    }

    kbest_words List(const Words& words) { return Keep<kbest_words>(words); }
    kbest_phrases List(const std::vector<Phrase>& phrases) { return Keep<kbest_phrases>(Lists(phrases)); }
    kbest_terms List(const std::vector<Term>& terms) { return Keep<kbest_terms>(Lists(terms)); }

    template <class T>
    auto Lists(const std::vector<T>& lists) -> std::vector<decltype(List(lists[0]))> {
        std::vector<decltype(List(lists[0]))> converted;
        converted.reserve(lists.size());
        for (const T& list : lists) converted.push_back(List(list));
        return converted;
    }

    // Steps both to the end, with the same logits and the same part of the caller's.
    void ExpectSameRun(kbest_search* search, Decoder& decoder) {
        kbest_search_step_options options = KBEST_SEARCH_STEP_OPTIONS_INIT;
        const auto optional = [&](const XTensor& tensor) { return tensor.order >= 0 ? C(tensor) : nullptr; };
        options.allowed_words = optional(decoder.allowed);
        options.additions = optional(decoder.additions);
        options.ended = optional(decoder.ended);
        for (std::int32_t isDone = 0; isDone == 0;) {
            decoder.Step();
            ASSERT_TRUE(IsOk(kbest_search_step(search, C(decoder.logits), &options, nullptr)));
            ASSERT_TRUE(IsOk(kbest_search_is_done(search, &isDone, nullptr)));
            ASSERT_EQ(isDone != 0, decoder.search.IsDone());
            ExpectSameTensors(search, decoder.search);
        }
        const Results expected = decoder.search.Results();
        const kbest_hypotheses* results = nullptr;
        ASSERT_TRUE(IsOk(kbest_search_results(search, &results, nullptr)));
        for (std::size_t i = 0; i < expected.size(); ++i) ExpectSameList(results[i], expected[i]);
        kbest_hypotheses last{};
        ASSERT_TRUE(IsOk(kbest_search_take(search, std::ssize(expected) - 1, &last, nullptr)));
        ExpectSameList(last, expected.back());
        EXPECT_GT(last.count, 0U);
    }

private:
    template <class List, class Item>
    List Keep(const std::vector<Item>& items) {
        const auto copy = std::make_shared<std::vector<Item>>(items);
        kept_.push_back(copy);
        return {copy->data(), copy->size()};
    }

    static void ExpectSameTensors(const kbest_search* search, const BeamSearch& same) {
        std::int32_t which = 0;
        for (const XTensor* expected :
             {&same.Words(), &same.Parents(), &same.ParentRows(), &same.Scores(), &same.StepCounts(),
              &same.DoneFlags(), &same.AllDoneFlag(), &same.Status()}) {
            const kbest_tensor* own = nullptr;
            ASSERT_TRUE(IsOk(kbest_search_tensor(search, which++, &own)));
            const XTensor tensor = WrapTensor(own->data, Shape(own->order, own->shape),
                                              static_cast<TENSOR_DATA_TYPE>(own->dtype), own->device);
            EXPECT_EQ(tensor.GetShape(), expected->GetShape());
            EXPECT_TRUE(HaveSameBits(tensor, *expected)) << which;
        }
    }

    static void ExpectSameList(const kbest_hypotheses& list, const std::vector<Hypothesis>& expected) {
        ASSERT_EQ(list.count, expected.size());
        for (std::size_t i = 0; i < list.count; ++i) {
            const kbest_hypothesis& one = list.items[i];
            EXPECT_EQ(Words(one.words.items, one.words.items + one.words.count), expected[i].words);
            EXPECT_EQ(std::vector(one.word_scores, one.word_scores + one.words.count),
                      expected[i].wordScores);
            EXPECT_EQ(std::tuple(one.log_prob, one.score, one.has_end_word != 0),
                      std::tuple(expected[i].logProb, expected[i].score, expected[i].hasEndWord));
        }
    }

    std::vector<std::shared_ptr<void>> kept_;
};
KBEST_TEST_ON_ALL_DEVICES(CBeamSearchTest);

TEST_P(CBeamSearchTest, HasTheDefaultsOfTheClass) {
    const Case c{2, 5, RandomModel(5, 1)};
    Decoder decoder(c, devID);
    ExpectSameRun(Create(c, nullptr, nullptr).get(), decoder);
}

TEST_P(CBeamSearchTest, PassesEachOptionOn) {
    const XTensor bias = Random({11});
    const XTensor ownBias = Random({2, 11});
    Case c = BusyCase(2);
    BeamSearchOptions& same = c.options;
    kbest_search_options options = KBEST_SEARCH_OPTIONS_INIT;
    options.beams = same.beams;
    options.n_best = same.nBest;
    options.max_length = same.maxLength;
    options.min_length = same.minLength;
    options.start_word = same.startWord = 2;
    options.pad_word = same.padWord;
    options.forced_last_word = same.forcedLastWord = 0;
    options.no_repeat_ngram_size = same.noRepeatNgramSize;
    options.max_prompt_length = same.maxPromptLength;
    options.length_penalty = KBEST_LENGTH_PENALTY_GNMT;
    options.length_exponent = same.lengthExponent = 0.6F;
    options.length_penalty_with_phrases = same.lengthPenaltyWithPhrases = false;
    options.stop_rule = KBEST_STOP_LIST_FULL, same.stopRule = StopRule::ListFull;
    options.score_forced_words = same.scoreForcedWords = false;
    options.is_log_probs = same.isLogProbs = true;
    options.temperature = same.temperature = 2;
    options.repetition_penalty = same.repetitionPenalty;
    options.word_reward = same.wordReward = 0.5F;
    options.max_addition = same.maxAddition = 1;
    options.index_dtype = same.indexType = X_INT64;
    options.end_words = List(same.endWords);
    options.banned_words = List(same.bannedWords = {1});
    options.banned_sequences = List(same.bannedSequences = {{3, 4}, {6, 2}, {9, 7}});
    options.shortlist = List(same.shortlist = {0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 9});
    options.logit_bias = C(*(same.logitBias = &bias));
    c.allows = [](const Words& words, int word) { return word != std::ssize(words) + 1; };
    c.addition = [](const Words& words) {
        return words.empty() ? 1 : 0.1F * static_cast<float>(words.back() % 3);
    };
    c.ends = [](const Words& words) { return words.size() == 7; };
    Decoder decoder(c, devID);
    const Search search = Create(c, &options, nullptr);
    ExpectSameRun(search.get(), decoder);

    const BeamSearchBatch own{{{3}, {}},
                              {9, 8},
                              {{}, {6, 7}},
                              {5, 2},
                              {{{{7, 8}}}, {{{2}, {4, 4}}}},
                              {{9}, {10}},
                              {{{3, 2}}, {{7, 3}}},
                              &ownBias};
    const auto prompts = Lists(own.prompts), prefixes = Lists(own.prefixes), banned = Lists(own.bannedWords);
    const auto required = Lists(own.requiredPhrases);
    const auto sequences = Lists(own.bannedSequences);
    const kbest_search_batch batch{sizeof(batch),         prompts.data(),        prefixes.data(),
                                   own.maxLengths.data(), own.minLengths.data(), required.data(),
                                   banned.data(),         sequences.data(),      C(ownBias)};
    decoder.Reset(own);
    ASSERT_TRUE(IsOk(kbest_search_reset(search.get(), &batch, nullptr)));
    ExpectSameRun(search.get(), decoder);

    const XTensor oneBias = SelectView(ownBias, 0, 1);
    const kbest_search_sentence sentence{sizeof(sentence), prompts[1], prefixes[0],  7,         6,
                                         required[0],      banned[1],  sequences[0], C(oneBias)};
    decoder.Reset({});
    decoder.search.Admit(1, {own.prompts[1], own.prefixes[0], 7, 6, own.requiredPhrases[0],
                             own.bannedWords[1], own.bannedSequences[0], &oneBias});
    ASSERT_TRUE(IsOk(kbest_search_reset(search.get(), nullptr, nullptr)));
    ASSERT_TRUE(IsOk(kbest_search_admit(search.get(), 1, &sentence, nullptr)));
    ExpectSameRun(search.get(), decoder);
}

TEST_P(CBeamSearchTest, StepsSomeSentencesAndReordersTheirCaches) {
    kbest_search_options options = KBEST_SEARCH_OPTIONS_INIT;
    options.beams = 2;
    const Search search = Create({2, 3}, &options, nullptr);
    const XTensor logits = Of<float>({2, 3}, {1, 3, 2, 0, 0, 0});
    const XTensor slots = Of<int>({1}, {1});
    const XTensor status = Of<int>({2}, {7, 7});
    kbest_search_step_options step = KBEST_SEARCH_STEP_OPTIONS_INIT;
    step.slots = C(slots);
    step.status = C(status);
    std::size_t bytes = 0;
    ASSERT_TRUE(IsOk(kbest_search_step_scratch_bytes(search.get(), C(logits), &step, &bytes)));
    ExpectRunsIn(bytes, [&](auto* in) { return kbest_search_step(search.get(), C(logits), &step, in); });
    EXPECT_EQ(IntegersOf(status), (Words{0, 0}));

    const XTensor cache = Of<int>({2, 3}, {1, 2, 3, 4, 5, 6});
    const kbest_tensor* const caches[] = {C(cache)};
    kbest_reorder_options reorder = KBEST_REORDER_OPTIONS_INIT;
    reorder.offset = 1;
    reorder.slots = C(slots);
    ASSERT_TRUE(IsOk(kbest_search_reorder_caches(search.get(), caches, 1, 1, &reorder, nullptr)));
    EXPECT_EQ(IntegersOf(cache), (Words{1, 2, 3, 1, 2, 6}));

    const XTensor words = Zeros({2, 2, 1}, X_INT);
    const XTensor stable = Of<int>({2}, {7, 7});
    ASSERT_TRUE(IsOk(kbest_search_live_words(search.get(), C(words), C(stable), nullptr)));
    EXPECT_EQ(IntegersOf(words), (Words{0, 0, 1, 2}));
    EXPECT_EQ(IntegersOf(stable), (Words{0, 0}));
}

TEST_P(CBeamSearchTest, ASkippedReorderIsBadData) {
    const Search search = Create({1, 3}, nullptr, nullptr);
    const XTensor logits = Zeros({4, 3}, X_FLOAT);
    const XTensor cache = Zeros({4, 2}, X_INT);
    const kbest_tensor* const caches[] = {C(cache)};
    for (int step = 0; step < 2; ++step)
        ASSERT_TRUE(IsOk(kbest_search_step(search.get(), C(logits), nullptr, nullptr)));
    ASSERT_TRUE(IsOk(kbest_search_reorder_caches(search.get(), caches, 1, 1, nullptr, nullptr)));
    std::int32_t isDone = 0;
    ExpectFailure(kbest_search_is_done(search.get(), &isDone, nullptr), KBEST_INVALID_ARGUMENT,
                  "not all reordered");
}

TEST_P(CBeamSearchTest, AWrongCallNamesItsArgument) {
    const auto expectInvalid = [](kbest_status status, const char* text) {
        ExpectFailure(status, KBEST_INVALID_ARGUMENT, text);
    };
    const Search search = Create({2, 3}, nullptr, nullptr);
    kbest_search* other = search.get();
    kbest_search_options options = KBEST_SEARCH_OPTIONS_INIT;
    options.end_words.count = 2;
    expectInvalid(kbest_search_create(1, 3, devID, &options, nullptr, nullptr, &other),
                  "end_words has a list of 2 items at NULL");
    EXPECT_EQ(other, nullptr);
    expectInvalid(kbest_search_create(-1, 3, devID, nullptr, nullptr, nullptr, &other),
                  "the number of sentences is -1");
    expectInvalid(kbest_search_admit(nullptr, 0, nullptr, nullptr), "kbest_search_admit: search is NULL");
    expectInvalid(kbest_search_admit(search.get(), 2, nullptr, nullptr),
                  "the slot is 2 but must be in [0, 1]");
    expectInvalid(kbest_search_reorder_caches(search.get(), nullptr, 1, 1, nullptr, nullptr),
                  "caches is NULL");
    expectInvalid(kbest_search_results(search.get(), nullptr, nullptr), "results is NULL");
    const kbest_tensor* tensor = nullptr;
    expectInvalid(kbest_search_tensor(search.get(), 8, &tensor), "which is 8 but must be in [0, 7]");
    kbest_search_destroy(nullptr);
}

}  // namespace kbest::test::searching::c_test
