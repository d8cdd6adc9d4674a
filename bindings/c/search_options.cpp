#include "search_options.h"

#include <algorithm>
#include <vector>

namespace kbest::capi {
namespace {

static_assert(KBEST_LENGTH_PENALTY_POWER == static_cast<int>(LengthPenalty::Power) &&
              KBEST_LENGTH_PENALTY_GNMT == static_cast<int>(LengthPenalty::Gnmt) &&
              KBEST_STOP_CURRENT_LENGTH == static_cast<int>(StopRule::CurrentLength) &&
              KBEST_STOP_LIST_FULL == static_cast<int>(StopRule::ListFull));

// A list of words, or of lists, as nested vectors.
template <class List>
auto Copy(const Arguments& arguments, const List& list, const char* name) {
    if constexpr (std::is_integral_v<List>) {
        return list;
    } else {
        std::vector<decltype(Copy(arguments, *list.items, name))> copy;
        if (list.items == nullptr && list.count > 0)
            arguments.Fail(name, " has a list of ", list.count, " items at NULL");
        for (std::size_t i = 0; i < list.count; ++i) copy.push_back(Copy(arguments, list.items[i], name));
        return copy;
    }
}

template <class T>
struct PerSentence {
    PerSentence(const T* array, std::int64_t sentences)
        : items(array), count(array != nullptr ? std::max<std::int64_t>(sentences, 0) : 0) {}

    const T* items;
    std::size_t count;
};

}  // namespace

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
        return Copy(arguments, PerSentence(array, sentences), name);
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

}  // namespace kbest::capi
