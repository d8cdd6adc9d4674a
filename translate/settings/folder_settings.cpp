// Each setting has the meaning and the default that it has in Transformers' `generate`.
#include "settings/folder_settings.h"

#include <kbest/generator.h>

#include <algorithm>
#include <set>
#include <utility>

#include "settings/fields.h"

namespace kbest::translate {
namespace {

constexpr std::int64_t kLargestSetting = std::int64_t{1} << 40;
// Each run of a source becomes a banned sequence of its own.
constexpr std::int64_t kLongestSourceNgram = 64;

float ReadPositive(const JsonObject& fields, const char* name) {
    const float value = fields.Number(name).value_or(1);
    if (value <= 0) fields.Fail(name, "above 0");
    return value;
}

void ReadSpecialWords(const JsonObject& fields, Range words, FolderSettings& folder) {
    const char* start = "decoder_start_token_id";
    if (!fields.Has(start)) {
        if (!fields.Has("bos_token_id")) fields.Fail(start, "there, as \"bos_token_id\" is missing too");
        start = "bos_token_id";
    }
    folder.search.startWord = *fields.Integer(start, words);
    folder.search.endWords = fields.Integers("eos_token_id", words);

    const Phrase lastWords = fields.Integers("forced_eos_token_id", words);
    if (lastWords.size() > 1) fields.Refuse("forced_eos_token_id", "kbest can force only one last token");
    if (!lastWords.empty()) folder.search.forcedLastWord = lastWords[0];
    folder.firstWord = fields.Integer("forced_bos_token_id", words);
}

// Transformers counts the decoder's start token in max_length and min_length, and the end token in no
// minimum. So min_length is already a count of a hypothesis's words.
void ReadLengths(const JsonObject& fields, FolderSettings& folder) {
    folder.maxLength = fields.Integer("max_new_tokens", {1, kLargestSetting});
    if (!folder.maxLength && fields.Has("max_length"))
        folder.maxLength = *fields.Integer("max_length", {2, kLargestSetting}) - 1;
    if (const std::optional<std::int64_t> newTokens = fields.Integer("min_new_tokens", {0, kMaxPositions})) {
        folder.minLength = *newTokens + 1;
    } else {
        folder.minLength = fields.Integer("min_length", {0, kMaxPositions}).value_or(0);
    }
}

StopRule ReadStopRule(const JsonObject& fields) {
    const char* name = "early_stopping";
    if (!fields.Has(name) || fields.Equals(name, "false")) return StopRule::CurrentLength;
    if (fields.Equals(name, "true")) return StopRule::ListFull;
    if (fields.Equals(name, "\"never\"")) return StopRule::Exact;
    fields.Fail(name, "true, false or \"never\"");
}

void ReadBans(const JsonObject& fields, Range words, FolderSettings& folder) {
    SearchSettings& search = folder.search;
    const std::set<std::int64_t> endWords(search.endWords.begin(), search.endWords.end());
    for (Phrase& phrase : fields.IntegerLists("bad_words_ids", words)) {
        if (phrase.size() > 1) {
            search.bannedSequences.push_back(std::move(phrase));
        } else if (!endWords.contains(phrase[0])) {  // `generate` never bans an end token this way
            search.bannedWords.push_back(phrase[0]);
        }
    }
    for (const std::int64_t word : fields.Integers("suppress_tokens", {-kLargestSetting, kLargestSetting})) {
        if (word < words.least || word > words.most) continue;
        if (word == folder.firstWord || word == search.forcedLastWord)
            fields.Fail("suppress_tokens", "free of the forced token ", word);
        search.bannedWords.push_back(word);
    }
    search.noRepeatNgramSize = fields.Integer("no_repeat_ngram_size", {0, kMaxPositions}).value_or(0);
    folder.sourceNgramSize =
        fields.Integer("encoder_no_repeat_ngram_size", {0, kLongestSourceNgram}).value_or(0);
}

// A value that `generate` takes for "no filter" becomes ours.
SamplingSettings ReadSampling(const JsonObject& fields) {
    constexpr std::int64_t kDefaultTopK = 50;
    const float eta = fields.Number("eta_cutoff").value_or(0);
    if (eta > 0 && eta < 1) fields.Refuse("eta_cutoff", "kbest lacks that filter");
    if (fields.Number("typical_p").value_or(1) < 1) fields.Refuse("typical_p", "kbest lacks that filter");
    if (fields.Has("top_h")) fields.Refuse("top_h", "kbest lacks that filter");

    const float epsilon = fields.Number("epsilon_cutoff").value_or(0);
    return {.temperature = fields.Number("temperature").value_or(1),
            .topK = fields.Integer("top_k", {-kLargestSetting, kLargestSetting}).value_or(kDefaultTopK),
            .topP = std::min(fields.Number("top_p").value_or(1), 1.0F),
            .minP = fields.Number("min_p").value_or(0),
            .epsilon = epsilon > 0 && epsilon < 1 ? epsilon : 0};
}

void ReadStrategy(const JsonObject& fields, FolderSettings& folder) {
    folder.beams = fields.Integer("num_beams", {1, kMaxGeneratorBeams});
    folder.search.nBest = fields.Integer("num_return_sequences", {1, kMaxGeneratorBeams}).value_or(1);
    folder.samples = fields.Flag("do_sample").value_or(false);
    if (folder.samples && folder.beams > 1) {
        fields.Refuse("do_sample",
                      MakeMessage("kbest samples with only one beam, and ", fields.Describe("num_beams")));
    }
    try {
        folder.sampling = ReadSampling(fields);
    } catch (const InvalidArgument& error) {
        if (folder.samples) throw;
        folder.samplingError = error;
    }
}

}  // namespace

FolderSettings ReadFolderSettings(const JsonObject& fields, bool isModelConfig, std::int64_t vocabulary) {
    const Range words{0, vocabulary - 1};
    FolderSettings folder;
    ReadSpecialWords(fields, words, folder);
    // Old BART folders force their first token this way, and it counts only in a model's own settings.
    const bool isFromModel = isModelConfig || fields.Flag("_from_model_config").value_or(false);
    if (isFromModel && fields.Flag("force_bos_token_to_be_generated").value_or(false))
        folder.firstWord = fields.Integer("bos_token_id", words);

    ReadLengths(fields, folder);
    ReadBans(fields, words, folder);
    ReadStrategy(fields, folder);
    folder.search.lengthExponent = fields.Number("length_penalty").value_or(1);
    folder.search.stopRule = ReadStopRule(fields);
    folder.search.repetitionPenalty = ReadPositive(fields, "repetition_penalty");
    folder.search.renormalize = fields.Flag("renormalize_logits").value_or(false);

    if (fields.Equals("cache_implementation", "\"quantized\""))
        fields.Refuse("cache_implementation", "kbest lacks that cache");
    RefuseOtherSettings(fields);
    return folder;
}

}  // namespace kbest::translate
