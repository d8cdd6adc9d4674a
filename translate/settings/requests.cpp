#include "settings/requests.h"

#include <algorithm>
#include <array>
#include <utility>

namespace kbest::translate {
namespace {

constexpr std::int64_t kDefaultBeams = 4;
// With no length named, a translation may have this many tokens, or twice its source's if that is more.
constexpr std::int64_t kDefaultMaxLength = 256;

template <class... Parts>
[[noreturn]] void FailCall(const Parts&... parts) {
    throw InvalidArgument(MakeMessage("Translator: ", parts...));
}

// The options that have an entry for each sentence, and their sizes.
std::array<std::pair<const char*, std::size_t>, 6> SentenceLists(const TranslateOptions& options) {
    return {{{"prefixes", options.prefixes.size()},
             {"maxLengths", options.maxLengths.size()},
             {"minLengths", options.minLengths.size()},
             {"requiredPhrases", options.requiredPhrases.size()},
             {"bannedWords", options.bannedWords.size()},
             {"bannedSequences", options.bannedSequences.size()}}};
}

template <class T>
T EntryOr(const std::vector<T>& list, std::size_t sentence, T otherwise = {}) {
    return list.empty() ? std::move(otherwise) : list[sentence];
}

SamplingSettings MakeSampling(const FolderSettings& folder, const TranslateOptions& options) {
    if (folder.samplingError) throw InvalidArgument(*folder.samplingError);
    return {.temperature = options.temperature.value_or(folder.sampling.temperature),
            .topK = options.topK.value_or(folder.sampling.topK),
            .topP = options.topP.value_or(folder.sampling.topP),
            .minP = options.minP.value_or(folder.sampling.minP),
            .epsilon = options.epsilon.value_or(folder.sampling.epsilon)};
}

void RefuseSamplingOptions(const TranslateOptions& options) {
    for (const auto& [name, isSet] : {std::pair{"temperature", options.temperature.has_value()},
                                      {"topK", options.topK.has_value()},
                                      {"topP", options.topP.has_value()},
                                      {"minP", options.minP.has_value()},
                                      {"epsilon", options.epsilon.has_value()}}) {
        if (isSet) FailCall(name, " is set but only sampling uses it. Set sample to true");
    }
}

// With a vocabulary of its own, the decoder may lack a source's token, and then cannot repeat its n-grams.
void BanSourceNgrams(std::int64_t size, std::int64_t vocabulary, Request& request) {
    if (std::ssize(request.source) > kMaxPositions) return;  // the Generator refuses it
    const auto isWord = [&](std::int64_t token) { return token >= 0 && token < vocabulary; };
    for (auto first = request.source.begin(); request.source.end() - first >= size; ++first) {
        if (std::all_of(first, first + size, isWord))
            request.bannedSequences.emplace_back(first, first + size);
    }
}

// The search would end there and drop the rest. This is an easy slip, as BART, mBART and M2M100 start their
// decoders with the end token, and Transformers' decoder_input_ids include that start.
void RefuseInnerEndToken(const SearchSettings& search, const Phrase& prefix, std::size_t sentence) {
    const auto end = std::ranges::find_first_of(prefix, search.endWords);
    if (prefix.end() - end <= 1) return;
    const bool isStart = end == prefix.begin() && *end == search.startWord;
    FailCall("sentence ", sentence, ": the prefix holds the end token ", *end, " at index ",
             end - prefix.begin(), " but may hold it only last",
             isStart ? ". Leave out the decoder's start token" : "");
}

// The Generator would refuse these too, but in the names of settings that the caller never gave.
void CheckShortlist(const SearchSettings& search, const Phrase& shortlist) {
    const auto require = [&](std::int64_t token, const char* field) {
        if (!shortlist.empty() && std::ranges::find(shortlist, token) == shortlist.end())
            FailCall("shortlist lacks ", token, " but must hold it, as it is the folder's ", field);
    };
    for (const std::int64_t token : search.endWords) require(token, "eos_token_id");
    if (search.forcedLastWord >= 0) require(search.forcedLastWord, "forced_eos_token_id");
}

Request MakeRequest(const FolderSettings& folder, std::int64_t vocabulary, const Phrase& source,
                    const TranslateOptions& options, std::size_t sentence) {
    Request request{
        .source = source,
        .prefix = EntryOr(options.prefixes, sentence),
        .minLength = EntryOr(options.minLengths, sentence, options.minLength.value_or(folder.minLength)),
        .requiredPhrases = EntryOr(options.requiredPhrases, sentence),
        .bannedWords = EntryOr(options.bannedWords, sentence),
        .bannedSequences = EntryOr(options.bannedSequences, sentence)};
    RefuseInnerEndToken(folder.search, request.prefix, sentence);
    // The Generator also ends a hypothesis at the decoder's last position.
    const std::int64_t generous = std::max({kDefaultMaxLength, 2 * std::ssize(source), request.minLength});
    request.maxLength = EntryOr(options.maxLengths, sentence,
                                options.maxLength.value_or(folder.maxLength.value_or(generous)));

    // Where there is room for only one token, `generate` gives it to the forced last one.
    const bool isFull = request.maxLength == 1 && folder.search.forcedLastWord >= 0;
    if (request.prefix.empty() && folder.firstWord && !isFull) request.prefix = {*folder.firstWord};
    if (folder.sourceNgramSize > 0) BanSourceNgrams(folder.sourceNgramSize, vocabulary, request);
    if (options.seed) request.seed = *options.seed + sentence;
    return request;
}

}  // namespace

void CheckCount(const char* name, std::size_t entries, std::size_t wanted, const char* each) {
    if (entries == wanted) return;
    FailCall(name, " has ", entries, " entries but must have one for each of the ", wanted, ' ', each, 's',
             entries < wanted ? MakeMessage(": ", each, ' ', entries, " has none") : "");
}

SearchSettings MakeSettings(const FolderSettings& folder, const TranslateOptions& options) {
    SearchSettings settings = folder.search;
    if (options.sample.value_or(folder.samples)) {
        settings.sampling = MakeSampling(folder, options);
        settings.beams = options.beams.value_or(1);
        if (settings.beams > 1) {
            FailCall("beams is ", settings.beams, " but sampling takes one beam",
                     options.sample ? "" : ". The folder sets do_sample: set sample to false");
        }
    } else {
        RefuseSamplingOptions(options);
        settings.beams = options.beams.value_or(folder.beams.value_or(kDefaultBeams));
        if (!options.nBest && settings.beams > 0 && settings.nBest > settings.beams) {
            FailCall("beams is ", settings.beams, " but the folder's num_return_sequences is ",
                     settings.nBest, ". Set nBest to at most ", settings.beams);
        }
    }
    settings.nBest = options.nBest.value_or(settings.nBest);
    settings.lengthExponent = options.lengthExponent.value_or(settings.lengthExponent);
    settings.stopRule = options.stopRule.value_or(settings.stopRule);
    settings.repetitionPenalty = options.repetitionPenalty.value_or(settings.repetitionPenalty);
    settings.noRepeatNgramSize = options.noRepeatNgramSize.value_or(settings.noRepeatNgramSize);
    CheckShortlist(settings, options.shortlist);
    settings.shortlist = options.shortlist;
    return settings;
}

std::vector<Request> MakeRequests(const FolderSettings& folder, const ModelSpec& spec,
                                  const std::vector<Phrase>& sources, const TranslateOptions& options) {
    for (const auto& [name, entries] : SentenceLists(options)) {
        if (entries != 0) CheckCount(name, entries, sources.size());
    }
    std::vector<Request> requests;
    requests.reserve(sources.size());
    for (std::size_t i = 0; i < sources.size(); ++i)
        requests.push_back(MakeRequest(folder, spec.decoder.vocabulary, sources[i], options, i));
    return requests;
}

void RefuseSentenceLists(const TranslateOptions& options) {
    for (const auto& [name, entries] : SentenceLists(options)) {
        if (entries != 0)
            FailCall(name, " has ", entries, " entries but must be empty, as only calls on tokens take it");
    }
}

SearchSettings MakeScoringSettings(const FolderSettings& folder, const TranslateOptions& options) {
    return {.beams = 1,
            .startWord = folder.search.startWord,
            .endWords = folder.search.endWords,
            .lengthExponent = options.lengthExponent.value_or(folder.search.lengthExponent)};
}

std::vector<Request> MakeScoringRequests(const std::vector<Phrase>& sources,
                                         const std::vector<Phrase>& targets) {
    CheckCount("targets", targets.size(), sources.size());
    std::vector<Request> requests;
    requests.reserve(sources.size());
    for (std::size_t i = 0; i < sources.size(); ++i) {
        // A Generator would take an empty target for a request to search.
        if (targets[i].empty())
            FailCall("sentence ", i, ": the target is empty but needs at least one token");
        requests.push_back({.source = sources[i], .target = targets[i]});
    }
    return requests;
}

}  // namespace kbest::translate
