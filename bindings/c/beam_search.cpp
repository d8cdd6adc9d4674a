// The C functions of BeamSearch.
#include <kbest/beam_search.h>
#include <kbest/c_beam_search.h>
#include <kbest/devices.h>

#include <array>
#include <iterator>
#include <utility>
#include <vector>

#include "arguments.h"
#include "lists.h"

using namespace kbest;
using namespace kbest::capi;

namespace {

// In the order of KBEST_SEARCH_WORDS and its fellows.
constexpr std::array kTensors = {&BeamSearch::Words,       &BeamSearch::Parents,    &BeamSearch::ParentRows,
                                 &BeamSearch::Scores,      &BeamSearch::StepCounts, &BeamSearch::DoneFlags,
                                 &BeamSearch::AllDoneFlag, &BeamSearch::Status};
static_assert(kTensors.size() == KBEST_SEARCH_STATUS + 1);

static_assert(KBEST_LENGTH_PENALTY_POWER == static_cast<int>(LengthPenalty::Power) &&
              KBEST_LENGTH_PENALTY_GNMT == static_cast<int>(LengthPenalty::Gnmt) &&
              KBEST_STOP_CURRENT_LENGTH == static_cast<int>(StopRule::CurrentLength) &&
              KBEST_STOP_LIST_FULL == static_cast<int>(StopRule::ListFull));

// Each Convert turns a C struct into its C++ value. Null gives the defaults.
BeamSearchOptions Convert(Arguments& arguments, const kbest_search_options* given, const Context& context) {
    const auto options = arguments.Read(given, KBEST_SEARCH_OPTIONS_INIT, "options");
    if (options.index_dtype != KBEST_INT32 && options.index_dtype != KBEST_INT64)
        arguments.Fail("index_dtype is ", options.index_dtype, " but must be KBEST_INT32 or KBEST_INT64");
    return {.beams = options.beams,
            .nBest = options.n_best,
            .maxLength = options.max_length,
            .minLength = options.min_length,
            .endWords = Copy(arguments, options.end_words, "end_words"),
            .startWord = options.start_word,
            .padWord = options.pad_word,
            .lengthPenalty = static_cast<LengthPenalty>(options.length_penalty),
            .lengthExponent = options.length_exponent,
            .stopRule = static_cast<StopRule>(options.stop_rule),
            .forcedLastWord = options.forced_last_word,
            .scoreForcedWords = options.score_forced_words != 0,
            .isLogProbs = options.is_log_probs != 0,
            .temperature = options.temperature,
            .logitBias = arguments.OptionalTensor(options.logit_bias, "logit_bias"),
            .bannedWords = Copy(arguments, options.banned_words, "banned_words"),
            .repetitionPenalty = options.repetition_penalty,
            .noRepeatNgramSize = options.no_repeat_ngram_size,
            .maxPromptLength = options.max_prompt_length,
            .indexType = static_cast<TENSOR_DATA_TYPE>(options.index_dtype),
            .context = context,
            .bannedSequences = Copy(arguments, options.banned_sequences, "banned_sequences"),
            .wordReward = options.word_reward,
            .maxAddition = options.max_addition,
            .shortlist = Copy(arguments, options.shortlist, "shortlist"),
            .reserve = {options.reserve_phrases != 0, options.reserve_bans != 0, options.reserve_bias != 0},
            .lengthPenaltyWithPhrases = options.length_penalty_with_phrases != 0};
}

BeamSearchSentence Convert(Arguments& arguments, const kbest_search_sentence* given) {
    const auto sentence = arguments.Read(given, KBEST_SEARCH_SENTENCE_INIT, "sentence");
    return {.prompt = Copy(arguments, sentence.prompt, "prompt"),
            .prefix = Copy(arguments, sentence.prefix, "prefix"),
            .maxLength = sentence.max_length,
            .minLength = sentence.min_length,
            .requiredPhrases = Copy(arguments, sentence.required_phrases, "required_phrases"),
            .bannedWords = Copy(arguments, sentence.banned_words, "banned_words"),
            .bannedSequences = Copy(arguments, sentence.banned_sequences, "banned_sequences"),
            .logitBias = arguments.OptionalTensor(sentence.logit_bias, "logit_bias")};
}

BeamSearchBatch Convert(Arguments& arguments, const kbest_search_batch* given, std::int64_t sentences) {
    const auto batch = arguments.Read(given, KBEST_SEARCH_BATCH_INIT, "batch");
    const auto each = [&](const auto* array, const char* name) {
        return CopyEach(arguments, array, sentences, name);
    };
    return {.prefixes = each(batch.prefixes, "prefixes"),
            .maxLengths = each(batch.max_lengths, "max_lengths"),
            .prompts = each(batch.prompts, "prompts"),
            .minLengths = each(batch.min_lengths, "min_lengths"),
            .requiredPhrases = each(batch.required_phrases, "required_phrases"),
            .bannedWords = each(batch.banned_words, "banned_words"),
            .bannedSequences = each(batch.banned_sequences, "banned_sequences"),
            .logitBias = arguments.OptionalTensor(batch.logit_bias, "logit_bias")};
}

BeamSearchStep Convert(Arguments& arguments, const kbest_search_step_options* given) {
    const auto options = arguments.Read(given, KBEST_SEARCH_STEP_OPTIONS_INIT, "options");
    return {.slots = arguments.OptionalTensor(options.slots, "slots"),
            .allowedWords = arguments.OptionalTensor(options.allowed_words, "allowed_words"),
            .additions = arguments.OptionalTensor(options.additions, "additions"),
            .ended = arguments.OptionalTensor(options.ended, "ended"),
            .status = arguments.OptionalTensor(options.status, "status")};
}

ReorderOptions Convert(Arguments& arguments, const kbest_reorder_options* given) {
    const auto options = arguments.Read(given, KBEST_REORDER_OPTIONS_INIT, "options");
    return {.offset = options.offset,
            .offsets = arguments.OptionalTensor(options.offsets, "offsets"),
            .slots = arguments.OptionalTensor(options.slots, "slots")};
}

}  // namespace

struct kbest_search {
    explicit kbest_search(BeamSearch made) : search(std::move(made)) {
        for (std::size_t i = 0; i < kTensors.size(); ++i) {
            const XTensor& tensor = (search.*kTensors[i])();
            tensors[i] =
                KBEST_TENSOR_INIT(tensor.data, tensor.dataType, tensor.devID, tensor.order, tensor.dimSize);
        }
    }

    // Keeps hypotheses until the next call, and returns the C structs that point into them.
    const kbest_hypotheses* Lend(std::vector<std::vector<Hypothesis>> found) {
        lent = LentHypotheses(std::move(found));
        return lent.Lists();
    }

    BeamSearch search;
    std::array<kbest_tensor, kTensors.size()> tensors{};
    LentHypotheses lent;
};

// Runs work(arguments, the search) with the caller's context.
template <class Work>
static kbest_status WithSearch(const char* function, kbest_search* given, const kbest_context* context,
                               const Work& work) {
    return Guarded(function, [&](Arguments& arguments) {
        BeamSearch& search = arguments.NotNull(given, "search").search;
        search.SetContext(arguments.ContextOn(search.Scores().devID, context));
        work(arguments, search);
    });
}

kbest_status kbest_search_create(int64_t sentences, int64_t words, int32_t device,
                                 const kbest_search_options* options, const kbest_search_batch* batch,
                                 const kbest_context* context, kbest_search** search) {
    return Guarded(__func__, [&](Arguments& arguments) {
        arguments.NotNull(search, "search") = nullptr;
        GDevs.CheckDevice(device, arguments.Function());
        *search = new kbest_search(BeamSearch(
            sentences, words, device, Convert(arguments, options, arguments.ContextOn(device, context)),
            Convert(arguments, batch, sentences)));
    });
}

void kbest_search_destroy(kbest_search* search) { delete search; }

kbest_status kbest_search_reset(kbest_search* search, const kbest_search_batch* batch,
                                const kbest_context* context) {
    return WithSearch("kbest_search_reset", search, context, [&](Arguments& arguments, BeamSearch& own) {
        own.Reset(Convert(arguments, batch, own.DoneFlags().unitNum));
    });
}

kbest_status kbest_search_admit(kbest_search* search, int64_t slot, const kbest_search_sentence* sentence,
                                const kbest_context* context) {
    return WithSearch("kbest_search_admit", search, context, [&](Arguments& arguments, BeamSearch& own) {
        own.Admit(slot, Convert(arguments, sentence));
    });
}

kbest_status kbest_search_step(kbest_search* search, const kbest_tensor* logits,
                               const kbest_search_step_options* options, const kbest_context* context) {
    return WithSearch("kbest_search_step", search, context, [&](Arguments& arguments, BeamSearch& own) {
        own.Step(*arguments.Tensor(logits, "logits"), Convert(arguments, options));
    });
}

kbest_status kbest_search_step_scratch_bytes(const kbest_search* search, const kbest_tensor* logits,
                                             const kbest_search_step_options* options, size_t* bytes) {
    return Guarded(__func__, [&](Arguments& arguments) {
        const BeamSearch& own = arguments.NotNull(search, "search").search;
        arguments.NotNull(bytes, "bytes") =
            own.ScratchBytes(*arguments.Tensor(logits, "logits"), Convert(arguments, options));
    });
}

kbest_status kbest_search_reorder_caches(kbest_search* search, const kbest_tensor* const* caches,
                                         size_t count, int32_t position_dim,
                                         const kbest_reorder_options* options, const kbest_context* context) {
    return WithSearch(
        "kbest_search_reorder_caches", search, context, [&](Arguments& arguments, BeamSearch& own) {
            std::vector<XTensor*> tensors;
            for (size_t i = 0; i < count; ++i)
                tensors.push_back(
                    arguments.Tensor((&arguments.NotNull(caches, "caches"))[i], "one of caches"));
            own.ReorderCaches(tensors, position_dim, Convert(arguments, options));
        });
}

kbest_status kbest_search_tensor(const kbest_search* search, int32_t which, const kbest_tensor** tensor) {
    return Guarded(__func__, [&](const Arguments& arguments) {
        if (which < 0 || which >= std::ssize(kTensors))
            arguments.Fail("which is ", which, " but must be in [0, ", kTensors.size() - 1, "]");
        arguments.NotNull(tensor, "tensor") = &arguments.NotNull(search, "search").tensors[which];
    });
}

kbest_status kbest_search_live_words(kbest_search* search, const kbest_tensor* words,
                                     const kbest_tensor* stable_lengths, const kbest_context* context) {
    return WithSearch("kbest_search_live_words", search, context, [&](Arguments& arguments, BeamSearch& own) {
        own.CopyLiveWords(*arguments.Tensor(words, "words"),
                          *arguments.Tensor(stable_lengths, "stable_lengths"));
    });
}

kbest_status kbest_search_is_done(kbest_search* search, int32_t* is_done, const kbest_context* context) {
    return WithSearch("kbest_search_is_done", search, context, [&](Arguments& arguments, BeamSearch& own) {
        int32_t& answer = arguments.NotNull(is_done, "is_done");
        answer = own.IsDone() ? 1 : 0;
    });
}

kbest_status kbest_search_results(kbest_search* search, const kbest_hypotheses** results,
                                  const kbest_context* context) {
    return WithSearch("kbest_search_results", search, context, [&](Arguments& arguments, BeamSearch& own) {
        const kbest_hypotheses*& answer = arguments.NotNull(results, "results");
        answer = search->Lend(own.Results());
    });
}

kbest_status kbest_search_take(kbest_search* search, int64_t slot, kbest_hypotheses* hypotheses,
                               const kbest_context* context) {
    return WithSearch("kbest_search_take", search, context, [&](Arguments& arguments, BeamSearch& own) {
        kbest_hypotheses& answer = arguments.NotNull(hypotheses, "hypotheses");
        answer = *search->Lend({own.Take(slot)});
    });
}
