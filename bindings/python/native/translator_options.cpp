#include "translator_options.h"

#include <utility>
#include <vector>

#include "text.h"

namespace kbest::python {
namespace {

// The constructor takes the limits among its own options.
struct LoadOptions : TranslatorOptions, GeneratorOptions {};

struct BatchTranslateOptions : TranslateOptions {
    AllOrEach<Words> tokenBans;
    AllOrEach<std::vector<Phrase>> sequenceBans;
};

struct SubmitOptions : TranslateOptions {
    Phrase prefix;
    std::vector<Term> terms;
    Words tokenBans;
    std::vector<Phrase> sequenceBans;
};

struct ScoreOptions : TranslateOptions {};

// Python has the search's options among the text's. Each call has a type of its own, for its table.
template <int kCall>
struct FlatTextOptions : TextOptions, TranslateOptions {
    std::optional<std::string> prefix;

    TextOptions Nested() && {
        search = static_cast<TranslateOptions&&>(*this);
        if (prefix) targetPrefixes.push_back(*prefix);
        return static_cast<TextOptions&&>(*this);
    }
};
using TranslateTextOptions = FlatTextOptions<0>;
using SubmitTextOptions = FlatTextOptions<1>;
using ScoreTextOptions = FlatTextOptions<2>;
using TokenizeOptions = FlatTextOptions<3>;

// A list with a T for each sentence, whose messages name the sentence.
template <class T>
Kind<std::vector<T>> EachKind() {
    Kind<std::vector<T>> kind = KindOf<std::vector<T>>();
    kind.read = [](Call& call, nb::handle value, const char* name) {
        std::vector<T> each;
        if (value.is_none()) return each;
        for (const nb::handle item : call.Items(value, name))
            each.push_back(call.Nested<T>(item, MakeMessage(name, " for sentence ", each.size()).c_str()));
        return each;
    };
    return kind;
}

void DescribeConstructor(nb::module_& module) {
    using Options = LoadOptions;
    Fields<Options> fields(module, "TranslatorOptions", kTranslator, kTranslator);
    fields.Add("device", KBEST_MEMBER(device),
               "'cpu', 'cuda', 'cuda:1', or 'auto' for the first GPU if there is one.");
    fields.Add("compute_type", KBEST_MEMBER(computeType),
               "'float32', 'bfloat16', 'int8' on the CPU or 'float16' on a GPU. 'auto' is float32 on the "
               "CPU, and on a GPU float16, or bfloat16 for T5 and mT5.");
    fields.Add("threads", KBEST_MEMBER(threads),
               "On the CPU. With 0, as many as OpenMP would use, within the process's share of the cores.");
    fields.Add("max_batch_rows", KBEST_MEMBER(maxBatchRows),
               "Sentences x beams in one step. With 0, 128 on the CPU and 1,024 on a GPU.");
    fields.Add("max_cache_bytes", KBEST_MEMBER(maxCacheBytes),
               "The keys and values that the running sentences could come to need. With 0, 4 GiB on the CPU "
               "and a quarter of a GPU's memory.");
    fields.Add("max_queued_requests", KBEST_MEMBER(maxQueuedRequests),
               "Sentences that have not started. With 0, 4,096.");
}

template <class Options>
void AddLengthExponent(Fields<Options>& fields) {
    fields.Add("length_exponent", KBEST_MEMBER(lengthExponent),
               "A score is the log-probability over length ** length_exponent. Transformers calls it "
               "length_penalty.");
}

// What the sentences of a call have in common.
template <class Options>
void AddSettings(Fields<Options>& fields) {
    fields.Add("beams", KBEST_MEMBER(beams), "4 if the folder names none, or 1 with sampling.");
    fields.Add("n_best", KBEST_MEMBER(nBest),
               "Hypotheses for each sentence: at most `beams`, or with sampling the number of draws.");
    fields.Add("max_length", KBEST_MEMBER(maxLength),
               "Counts the prefix and the end token, but not the decoder's start token.");
    fields.Add("min_length", KBEST_MEMBER(minLength),
               "No end token is chosen that would make a hypothesis shorter.");
    AddLengthExponent(fields);
    fields.Add("stop_rule", KBEST_MEMBER(stopRule),
               "As in BeamSearch. These are Transformers' early_stopping of 'never', False and True.",
               OptionalKind(StopRuleKind()));
    fields.Add("repetition_penalty", KBEST_MEMBER(repetitionPenalty), "As Transformers applies it.");
    fields.Add("no_repeat_ngram_size", KBEST_MEMBER(noRepeatNgramSize), "0 for no such rule.");
    fields.Add("shortlist", KBEST_MEMBER(shortlist), "The only tokens whose logits are computed.");

    fields.Add("sample", KBEST_MEMBER(sample), "True draws each token. It needs one beam.");
    fields.Add("temperature", KBEST_MEMBER(temperature), "As in kbest.sample.");
    fields.Add("top_k", KBEST_MEMBER(topK), "Likewise.");
    fields.Add("top_p", KBEST_MEMBER(topP), "Likewise.");
    fields.Add("min_p", KBEST_MEMBER(minP), "Likewise.");
    fields.Add("epsilon", KBEST_MEMBER(epsilon), "Likewise.");
    fields.Add("seed", KBEST_MEMBER(seed),
               "Sentence i draws as it would alone with seed + i. With none, every call draws anew.");
}

void DescribeTranslate(nb::module_& module) {
    using Options = BatchTranslateOptions;
    Fields<Options> fields(module, "TranslateOptions", kTranslator, kTranslator);
    AddSettings(fields);
    fields.Add("prefixes", KBEST_MEMBER(prefixes),
               "For each sentence, the tokens that its hypotheses begin with. One that is not empty takes "
               "the place of the folder's forced first token.",
               EachKind<Phrase>());
    fields.Add("max_lengths", KBEST_MEMBER(maxLengths), "For each sentence, in place of max_length.",
               EachKind<std::int64_t>());
    fields.Add("min_lengths", KBEST_MEMBER(minLengths), "For each sentence, in place of min_length.",
               EachKind<std::int64_t>());
    fields.Add("required_phrases", KBEST_MEMBER(requiredPhrases),
               "For each sentence a list of terms, each a list of alternatives, each a list of tokens. Every "
               "hypothesis holds one alternative of every term.",
               EachKind<std::vector<Term>>());
    fields.Add("banned_tokens", KBEST_MEMBER(tokenBans),
               "Beside the folder's. One list for all sentences, or a list for each.",
               AllOrEachKind<Words>());
    fields.Add("banned_sequences", KBEST_MEMBER(sequenceBans),
               "Likewise, lists of tokens. None that would complete one is chosen.",
               AllOrEachKind<std::vector<Phrase>>());
    fields.Rename("bannedWords", "banned_tokens");
    fields.Rename("bannedSequences", "banned_sequences");
}

void DescribeSubmit(nb::module_& module) {
    using Options = SubmitOptions;
    Fields<Options> fields(module, "SubmitOptions", kTranslator, kTranslator);
    AddSettings(fields);
    fields.Add("prefix", KBEST_MEMBER(prefix),
               "The tokens that each hypothesis begins with, in place of the folder's forced first token.");
    fields.Add("required_phrases", Member{&Options::terms, "requiredPhrases"},
               "A list of terms, each a list of alternatives, each a list of tokens.");
    fields.Add("banned_tokens", KBEST_MEMBER(tokenBans), "Beside the folder's.");
    fields.Add("banned_sequences", KBEST_MEMBER(sequenceBans), "Beside the folder's.");
}

// A str, or None for an empty one.
Kind<std::string> TextKind() {
    return {"str | None", [](Call& call, nb::handle value, const char* name) {
                return value.is_none() ? std::string() : ReadText(call, value, name);
            }};
}

template <class Options>
Fields<Options> DescribeLanguages(nb::module_& module, const char* table) {
    Fields<Options> fields(module, table, kTranslator, kTranslator);
    fields.Add("source_language", KBEST_MEMBER(sourceLanguage),
               "A code such as 'en', for any family of models.", TextKind());
    fields.Add("target_language", KBEST_MEMBER(targetLanguage), "Likewise: 'de', 'pt-BR' or 'zh-Hant'.",
               TextKind());
    fields.Add("task_prefix", KBEST_MEMBER(taskPrefix),
               "Text before each sentence, in place of the task that the languages choose for T5.",
               OptionalKind(Kind<std::string>{"str", ReadText}));
    return fields;
}

template <class Options>
Fields<Options> DescribeText(nb::module_& module, const char* table) {
    Fields<Options> fields = DescribeLanguages<Options>(module, table);
    fields.Add("glossary", KBEST_MEMBER(glossary), "Terms that the translations must use.",
               {"Glossary | None", ReadGlossary});
    fields.Add("split_sentences", KBEST_MEMBER(splitsSentences),
               "False for text that has one sentence on each line.");
    AddSettings(fields);
    return fields;
}

void DescribeTextCalls(nb::module_& module) {
    const auto readPrefixes = [](Call& call, nb::handle value, const char* name) {
        return value.is_none() ? std::vector<std::string>() : ReadTexts(call, value, name);
    };
    DescribeText<TranslateTextOptions>(module, "TranslateTextOptions")
        .Add("prefixes", Member{&TextOptions::targetPrefixes, "targetPrefixes"},
             "For each text, the words that its translation begins with.",
             {"Iterable[str] | None", readPrefixes});
    DescribeText<SubmitTextOptions>(module, "SubmitTextOptions")
        .Add("prefix", Member{&SubmitTextOptions::prefix, "prefix"},
             "The words that the translation begins with.", OptionalKind(Kind<std::string>{"str", ReadText}));
    Fields<ScoreTextOptions> scoring = DescribeLanguages<ScoreTextOptions>(module, "ScoreTextOptions");
    AddLengthExponent(scoring);
    DescribeLanguages<TokenizeOptions>(module, "TokenizeOptions");
}

}  // namespace

void DescribeTranslator(nb::module_& module) {
    DescribeConstructor(module);
    DescribeTranslate(module);
    DescribeSubmit(module);
    Fields<ScoreOptions> scoring(module, "ScoreOptions", kTranslator, kTranslator);
    AddLengthExponent(scoring);
    DescribeTextCalls(module);
    RenameLike("Generator", kTranslator);
}

TranslatorOptions ReadTranslatorOptions(Call& call, const nb::dict& given) {
    auto options = Fields<LoadOptions>::Read(call, given);
    options.limits = static_cast<const GeneratorOptions&>(options);
    return static_cast<TranslatorOptions&&>(options);
}

TranslateOptions ReadTranslateOptions(Call& call, const nb::dict& given, std::int64_t sentences) {
    auto options = Fields<BatchTranslateOptions>::Read(call, given);
    options.bannedWords = options.tokenBans.ForEach(sentences);
    options.bannedSequences = options.sequenceBans.ForEach(sentences);
    return static_cast<TranslateOptions&&>(options);
}

TranslateOptions ReadSubmitOptions(Call& call, const nb::dict& given) {
    auto options = Fields<SubmitOptions>::Read(call, given);
    options.prefixes.push_back(std::move(options.prefix));
    options.requiredPhrases.push_back(std::move(options.terms));
    options.bannedWords.push_back(std::move(options.tokenBans));
    options.bannedSequences.push_back(std::move(options.sequenceBans));
    return static_cast<TranslateOptions&&>(options);
}

TranslateOptions ReadScoreOptions(Call& call, const nb::dict& given) {
    return static_cast<TranslateOptions&&>(Fields<ScoreOptions>::Read(call, given));
}

TextOptions ReadTranslateTextOptions(Call& call, const nb::dict& given) {
    return Fields<TranslateTextOptions>::Read(call, given).Nested();
}

TextOptions ReadSubmitTextOptions(Call& call, const nb::dict& given) {
    return Fields<SubmitTextOptions>::Read(call, given).Nested();
}

TextOptions ReadScoreTextOptions(Call& call, const nb::dict& given) {
    return Fields<ScoreTextOptions>::Read(call, given).Nested();
}

TextOptions ReadTokenizeOptions(Call& call, const nb::dict& given) {
    return Fields<TokenizeOptions>::Read(call, given).Nested();
}

}  // namespace kbest::python
