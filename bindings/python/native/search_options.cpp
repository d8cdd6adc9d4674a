#include "search_options.h"

#include <algorithm>
#include <utility>

namespace kbest::python {
namespace {

Kind<OwnRules> OwnRulesKind() {
    static const std::vector<const char*> kNames = {"phrases", "bans", "bias"};
    const auto read = [](Call& call, nb::handle value, const char* name) {
        const nb::object names = nb::isinstance<nb::str>(value) ? nb::make_tuple(value) : nb::borrow(value);
        bool has[3] = {};
        for (const nb::handle item : call.Items(names, name)) has[call.Choice(item, name, kNames)] = true;
        return OwnRules{has[0], has[1], has[2]};
    };
    return {MakeMessage("Iterable[Literal[", Arguments::Quoted(kNames), "]]"), read,
            [](const OwnRules&) { return nb::make_tuple(); }};
}

template <class Options>
void AddBatch(Fields<Options>& fields) {
    fields.Add("banned_tokens", KBEST_MEMBER(tokenBans),
               "Never chosen unless forced. One list for all sentences, or a list for each.",
               AllOrEachKind<Words>());
    fields.Add("banned_sequences", KBEST_MEMBER(sequenceBans),
               "Likewise, lists of tokens. None that would complete one, with the prompt, is chosen.",
               AllOrEachKind<std::vector<Phrase>>());
    fields.Add("required_phrases", KBEST_MEMBER(requiredPhrases),
               "For each sentence a list of terms, each a list of alternatives, each a list of tokens. Every "
               "hypothesis holds one alternative of every term.");
    fields.Add("prefixes", KBEST_MEMBER(prefixes),
               "The tokens that each hypothesis must begin with, one a step.");
    fields.Add("max_lengths", KBEST_MEMBER(maxLengths),
               "At most max_length. A sentence with 0 is done from the start.");
    fields.Add("min_lengths", KBEST_MEMBER(minLengths), "In place of min_length.");
    fields.Add("prompts", KBEST_MEMBER(prompts),
               "Tokens before the first step. The last replaces start_token.");
}

void DescribeConstructor(nb::module_& module) {
    using Options = SearchOptions;
    Fields<Options> fields(module, "BeamSearchOptions", kSearch, kSearch);
    fields.Rename("Power", "'power'");
    fields.Rename("Gnmt", "'gnmt'");
    fields.Rename("maxPromptLength", "max_prompt_length");
    fields.Add("beams", KBEST_MEMBER(beams), "May exceed the vocabulary.");
    fields.Add("n_best", KBEST_MEMBER(nBest), "Hypotheses kept for each sentence.");
    fields.Add("max_length", KBEST_MEMBER(maxLength),
               "Counts every token that a step chose, the end token too.");
    fields.Add("min_length", KBEST_MEMBER(minLength),
               "No end token is chosen that would make a hypothesis shorter.");
    fields.Add("end_tokens", KBEST_MEMBER(endWords), "Each of these ends a hypothesis.");
    fields.Add("start_token", KBEST_MEMBER(startWord),
               "The first step's input, for a sentence with no prompt.");
    fields.Add("pad_token", KBEST_MEMBER(padWord), "The token of a dead beam.");
    fields.Add("length_penalty", KBEST_MEMBER(lengthPenalty),
               "A log-probability is divided by 1, by length ** length_exponent, or by "
               "((5 + length) / 6) ** length_exponent.",
               ChoiceKind<LengthPenalty>({"none", "power", "gnmt"}));
    fields.Add("length_exponent", KBEST_MEMBER(lengthExponent), "With no penalty, it must be 0 or 1.");
    fields.Add(
        "stop_rule", KBEST_MEMBER(stopRule),
        "A sentence with n_best hypotheses stops when no beam could join them at any length, when none "
        "could at its current length, or at once. Only 'exact' never changes the result.",
        StopRuleKind());
    fields.Add("forced_last_token", KBEST_MEMBER(forcedLastWord),
               "The only token allowed at the maximum length.", OptionalIntegerKind());
    fields.Add(
        "length_penalty_with_phrases", KBEST_MEMBER(lengthPenaltyWithPhrases),
        "False leaves the penalty out for a sentence with required phrases, whose beams it can make run on.");
    fields.Add("score_forced_tokens", KBEST_MEMBER(scoreForcedWords),
               "False gives that token and those of a prefix a log-probability of 0.");
    fields.Add("repetition_penalty", KBEST_MEMBER(repetitionPenalty),
               "For the tokens of a beam and of its prompt.");
    fields.Add("no_repeat_ngram_size", KBEST_MEMBER(noRepeatNgramSize), "It also sees the prompt.");
    fields.Add("token_reward", KBEST_MEMBER(wordReward), "Added to the log-probability for each token.");
    fields.Add("max_addition", KBEST_MEMBER(maxAddition),
               "The most that a step's `additions` may give a beam: at least 0, or infinity.");
    fields.Add("shortlist", KBEST_MEMBER(shortlist),
               "For each of the logits' tokens, its id in the full vocabulary. Every other token given or "
               "returned is then such an id, but a bias or a mask follows the logits.");
    fields.Add("logit_bias", Member{&BeamSearchOptions::logitBias, "logitBias"},
               "[vocabulary] or [sentences, vocabulary].");
    fields.Add("temperature", KBEST_MEMBER(temperature), "As in beam_step.");
    fields.Add("is_log_probs", KBEST_MEMBER(isLogProbs), "As in beam_step.");
    AddBatch(fields);
    fields.Add("max_prompt_length", KBEST_MEMBER(promptRoom),
               "Room for later prompts. By default any fit, but with a rule on repeats only those as long as "
               "the longest of `prompts`.");
    fields.Add("reserve", KBEST_MEMBER(reserve),
               "The rules that a sentence will first have of its own after a step was captured in a graph. A "
               "minimum length counts among the bans.",
               OwnRulesKind());
    fields.AddIndexType();
}

void DescribeReset(nb::module_& module) {
    using Options = BatchOptions;
    Fields<Options> fields(module, "BatchOptions", kSearch, kSearch);
    AddBatch(fields);
    fields.Add("logit_bias", KBEST_MEMBER(logitBias),
               "In place of the search's, until the next reset or admit.");
}

void DescribeAdmit(nb::module_& module) {
    using Options = BeamSearchSentence;
    Fields<Options> fields(module, "SentenceOptions", kSearch, kSearch);
    fields.Add("prompt", KBEST_MEMBER(prompt),
               "Tokens before the first step. The last replaces start_token.");
    fields.Add("prefix", KBEST_MEMBER(prefix), "The tokens that each hypothesis must begin with.");
    fields.Add("max_length", KBEST_MEMBER(maxLength), "At most the search's. 0 frees the slot.",
               OptionalIntegerKind());
    fields.Add("min_length", KBEST_MEMBER(minLength), "In place of the search's.", OptionalIntegerKind());
    fields.Add("required_phrases", KBEST_MEMBER(requiredPhrases),
               "A list of terms, each a list of alternatives, each a list of tokens.");
    fields.Add("banned_tokens", KBEST_MEMBER(bannedWords), "Beside the search's.");
    fields.Add("banned_sequences", KBEST_MEMBER(bannedSequences), "Beside the search's.");
    fields.Add("logit_bias", KBEST_MEMBER(logitBias), "[vocabulary], in place of the search's.");
}

void DescribeStep(nb::module_& module) {
    using Options = BeamSearchStep;
    Fields<Options> fields(module, "StepOptions", kSearch, kSearch);
    fields.Add(
        "slots", KBEST_MEMBER(slots),
        "[m]: the sentence that each group of `beams` rows belongs to, or -1 for none. The others wait.",
        IndicesKind());
    fields.Add("allowed_tokens", KBEST_MEMBER(allowedWords),
               "A bit mask as in beam_step: for each beam, for each of the m, or for all.", FlagsKind());
    fields.Add(
        "additions", KBEST_MEMBER(additions),
        "For each beam, a number of at most max_addition, which its log-probability keeps from now on.");
    fields.Add("ended", KBEST_MEMBER(ended),
               "For each beam, true to end it before this step. It becomes a hypothesis if it holds the "
               "prefix and every term.",
               FlagsKind());
    fields.AddStatus();
}

void DescribeReorder(nb::module_& module) {
    using Options = ReorderOptions;
    Fields<Options> fields(module, "ReorderOptions", kSearch, kSearch);
    fields.Rename("positionDim", "position_dim");
    fields.AddSetting("offset", KBEST_MEMBER(offset), KBEST_MEMBER(offsets),
                      "The positions that a prompt takes up before the first step's: one number, or [m]. "
                      "With too few for the prompts, every position moves.");
    fields.Add("slots", KBEST_MEMBER(slots), "As in step, for caches that hold only some sentences.",
               IndicesKind());
}

}  // namespace

BeamSearchBatch BatchOptions::ForReset(std::int64_t sentences) const {
    BeamSearchBatch batch = static_cast<const BeamSearchBatch&>(*this);
    batch.bannedWords = tokenBans.ForEach(sentences);
    batch.bannedSequences = sequenceBans.ForEach(sentences);
    return batch;
}

void SearchOptions::Settle() {
    BeamSearchOptions::bannedWords = std::exchange(tokenBans.all, {});
    BeamSearchOptions::bannedSequences = std::exchange(sequenceBans.all, {});

    // Only the rules on repeats set memory aside for prompts.
    const bool keepsPrompts = repetitionPenalty != 1 || noRepeatNgramSize > 0;
    maxPromptLength = keepsPrompts ? 0 : kMaxBeamSearchLength;
    for (const Words& prompt : prompts)
        maxPromptLength = std::max<std::int64_t>(maxPromptLength, std::ssize(prompt));
    maxPromptLength = promptRoom.value_or(maxPromptLength);
}

void DescribeSearch(nb::module_& module) {
    DescribeConstructor(module);
    DescribeReset(module);
    DescribeAdmit(module);
    DescribeStep(module);
    DescribeReorder(module);
}

}  // namespace kbest::python
