// BeamSearch: beam search over a batch of sentences, for any model.
//
//     BeamSearch search(sentences, words, devID, {.beams = 4, .maxLength = 100, .endWords = {eos}});
//     while (!search.IsDone()) {
//         search.Step(model.Logits(search.Words()));
//         search.ReorderCaches(model.Caches(), /*positionDim=*/2);
//     }
//     const auto best = search.Results()[0][0].words;
//
// Each step ranks a sentence's continuations as BeamStep does. Of the best `beams` of them, those that have
// an end word or reach the maximum length become hypotheses. The best `beams` without an end word go on.
// A length counts every word that a step chose, forced and end words too, but no start word or prompt.
//
// A continuation that scores -inf is never taken. A beam with none to take is dead: its word is padWord, its
// parent is itself, its score is -inf and its next logits are ignored. A search starts with only beam 0
// alive, and a sentence that is done has only dead beams. A sentence's result does not depend on its batch.
//
// A live beam's row with a NaN or +inf is bad data, and counts as all -inf. The step is taken all the same,
// and this search alone reports it, once: on the CPU that Step throws BadData, and on a GPU the next IsDone
// or Results does. The search is intact then, and can go on.
#pragma once

#include <kbest/context.h>
#include <kbest/export.h>
#include <kbest/input_tensor.h>
#include <kbest/output_tensor.h>
#include <kbest/tensor_view.h>
#include <kbest/xtensor.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace KBEST_EXPORT kbest {

// The most memory that one search may need. It takes about 12 bytes for each of sentences x beams x
// maxLength, or 24 with a rule on repeats, so 256 sentences of 8 beams fit at a maxLength of 16,384.
inline constexpr std::size_t kMaxBeamSearchBytes = std::size_t{1} << 30;

// The limit on each length, and on the words of each list.
inline constexpr std::int64_t kMaxBeamSearchLength = std::int64_t{1} << 24;

// The most alternatives that one sentence's terms may have in all. A step's time grows with the square of
// their number times the beams.
inline constexpr std::int64_t kMaxRequiredPhrases = 1024;

// What the log-probability of a hypothesis is divided by.
enum class LengthPenalty {
    None,   // 1
    Power,  // length ^ exponent
    Gnmt,   // ((5 + length) / 6) ^ exponent
};

// When a sentence that has nBest hypotheses stops. Only Exact never changes the result.
enum class StopRule {
    Exact,          // when no live beam could enter the list at any length
    CurrentLength,  // when none could enter it with its score and length as they are
    ListFull,       // at once
};

// Words that follow one another.
using Phrase = std::vector<std::int64_t>;
// A glossary's term: its alternatives, of which a hypothesis must hold one.
using Term = std::vector<Phrase>;

// Rules of a sentence's own, which make a step do more. A search turns each on when a sentence first has it.
// A graph cannot change, so reserve those that will first come after a step has been captured.
struct OwnRules {
    bool phrases = false;  // requiredPhrases
    bool bans = false;     // bannedWords, bannedSequences or minLength
    bool bias = false;     // logitBias
};

// Every word is in [0, words), or with a shortlist is an id of the full vocabulary. The search keeps its own
// copy of all of this.
struct BeamSearchOptions {
    std::int64_t beams = 4;  // may exceed the vocabulary
    std::int64_t nBest = 1;  // hypotheses kept for each sentence; may exceed `beams`

    std::int64_t maxLength = 256;
    std::int64_t minLength = 0;  // no end word is chosen that would make a hypothesis shorter than this
    std::vector<std::int64_t> endWords = {};
    std::int64_t startWord = 0;  // in Words() before the first step, for a sentence with no prompt. Any id
    std::int64_t padWord = 0;    // in Words() for a dead beam

    LengthPenalty lengthPenalty = LengthPenalty::None;
    float lengthExponent = 1;  // needs a penalty; above 0 favours long hypotheses, and below 0 short ones
    StopRule stopRule = StopRule::Exact;

    std::int64_t forcedLastWord = -1;  // the only word allowed at a sentence's maximum length, or -1
    bool scoreForcedWords = true;      // false gives that word and those of a prefix a log-probability of 0

    // As in BeamStepOptions. The bias is [words] or [sentences, words], on any device. The Exact rule does
    // not stop a sentence early once it has had a log-probability above 0, or if the bias could give it one.
    bool isLogProbs = false;
    float temperature = 1;
    const XTensor* logitBias = nullptr;

    std::vector<std::int64_t> bannedWords = {};  // never chosen unless forced; the others keep their scores

    // These two see a beam's prompt and its words.
    float repetitionPenalty = 1;         // multiplies the log-probability of a word that has occurred
    std::int64_t noRepeatNgramSize = 0;  // no run of this many words occurs twice; 0 for no such rule
    std::int64_t maxPromptLength = 0;    // room for BeamSearchBatch::prompts

    TENSOR_DATA_TYPE indexType = X_INT;  // of Words, Parents and ParentRows: X_INT or X_INT64
    Context context = Context();         // with braces, GCC 12 warns callers that it is uninitialised

    // No word that would complete one of these, after the prompt and the words so far, is chosen unless
    // forced.
    std::vector<Phrase> bannedSequences = {};

    // Added to the log-probability for each word. Above 0 it favours long hypotheses.
    float wordReward = 0;
    // The most that a step's `additions` may give a beam: at least 0, or infinity. The Exact rule counts on
    // it.
    float maxAddition = 0;

    // For each of the logits' words, its id in the full vocabulary. A bias or a mask follows the logits.
    std::vector<std::int64_t> shortlist = {};

    OwnRules reserve = {};

    // False leaves the length penalty out for a sentence with required phrases. A beam that owes a term may
    // not end, and a penalty can reward it for running on through likely words.
    bool lengthPenaltyWithPhrases = true;
};

// What one sentence has of its own.
struct BeamSearchSentence {
    // Words that come before the first step, and are no part of a hypothesis. The last replaces startWord.
    Phrase prompt = {};
    // The words that each hypothesis must begin with, one a step. An end word among them ends it.
    Phrase prefix = {};
    // -1 takes the search's. The maximum is at most the search's, and with 0 the sentence is done at once.
    std::int64_t maxLength = -1;
    std::int64_t minLength = -1;

    // Each hypothesis holds one alternative of every term. If none is found, the sentence has no hypothesis.
    // An alternative that bans, a bias, masks, the shortlist or the logits make impossible gives way to the
    // others.
    std::vector<Term> requiredPhrases = {};
    // These two add to the search's.
    std::vector<std::int64_t> bannedWords = {};
    std::vector<Phrase> bannedSequences = {};
    // [words], on any device. It takes the place of the search's.
    const XTensor* logitBias = nullptr;
};

// The same for all sentences at once. Each list is empty, or has one entry for each sentence.
struct BeamSearchBatch {
    std::vector<Phrase> prefixes = {};
    std::vector<std::int64_t> maxLengths = {};
    std::vector<Phrase> prompts = {};
    std::vector<std::int64_t> minLengths = {};
    std::vector<std::vector<Term>> requiredPhrases = {};
    std::vector<std::vector<std::int64_t>> bannedWords = {};
    std::vector<std::vector<Phrase>> bannedSequences = {};
    const XTensor* logitBias = nullptr;  // [words] or [sentences, words]
};

// What may come with a step's logits, on their device. A tensor with an entry for each beam is shaped as the
// logits are: [m, beams, ...] or [m x beams, ...].
struct BeamSearchStep {
    // [m], int32 or int64: the sentence that each group of `beams` rows belongs to, or -1 for none. Sentences
    // that are left out wait. Without it, m is the number of sentences.
    const XTensor* slots = nullptr;
    // For each beam, a bit mask as in BeamStepOptions. One for all, or for each of the m, will do too.
    const XTensor* allowedWords = nullptr;
    // For each beam, a number of at most maxAddition, which its log-probability keeps from now on.
    const XTensor* additions = nullptr;
    // For each beam, a flag that ends it before this step. It becomes a hypothesis if it holds the prefix and
    // every term.
    const XTensor* ended = nullptr;
    // [sentences], int32 or int64. It receives each sentence's FaultKind for this step, and no call throws
    // BadData for the step.
    XTensor* status = nullptr;
};

struct ReorderOptions {
    // The positions that the caches hold before the first step's: a prompt's words but for the last. With
    // less than that for the longest prompt, the search cannot tell where the model writes, and moves every
    // position.
    std::int64_t offset = 0;
    const XTensor* offsets = nullptr;  // in its place, [m] of int32 or int64
    const XTensor* slots = nullptr;    // as in BeamSearchStep, for caches that hold only some sentences
};

struct Hypothesis {
    std::vector<std::int64_t> words;  // with the prefix and the end word
    std::vector<float> wordScores;    // what each word added to logProb
    float logProb = 0;
    float score = 0;              // logProb over the length penalty
    bool hasEndWord = false;      // false if the maximum length cut it off, or the caller ended it
    std::vector<int> beams = {};  // for each word, the beam whose logits gave it
};

// All state is on the device, at addresses that never change. A wrong call throws InvalidArgument and changes
// nothing. One thread at a time may use a search. Its calls take effect in order, whatever their streams.
class BeamSearch {
public:
    // `words` is the size of the vocabulary. Waits for the stream.
    BeamSearch(std::int64_t sentences, std::int64_t words, int devID, const BeamSearchOptions& options = {},
               const BeamSearchBatch& batch = {});
    ~BeamSearch();  // waits for its own work
    // A search that was moved from may only be assigned to or destroyed.
    BeamSearch(BeamSearch&& other) noexcept;
    BeamSearch& operator=(BeamSearch&& other) noexcept;

    // Starts again in the same memory, so a captured step stays valid. Waits for the stream.
    void Reset(const BeamSearchBatch& batch = {});

    // Starts one sentence afresh, while the others go on. It does not wait, unless a bias is on another
    // device.
    void Admit(std::int64_t slot, const BeamSearchSentence& sentence = {});

    // `logits` is [m, beams, words] or [m x beams, words], in f32, f16 or bf16, with any strides. On a GPU it
    // enqueues the same work every time and returns, so one captured step can be replayed for all. A step
    // leaves a sentence that is done as it is.
    void Step(InputTensor logits, const BeamSearchStep& step = {});
    void Step(InputTensor logits, OutputTensor status);
    // The scratch that such a step takes from the context. It may grow when one of OwnRules is turned on.
    [[nodiscard]] std::size_t ScratchBytes(InputTensor logits, const BeamSearchStep& step = {}) const;

    // Gives each beam its parent's cache, in place, once after each step. A cache's first axis is m x beams,
    // and the model has written position offset + t of `positionDim` before step t. Only the positions in
    // which a beam and its parent differ move. If a cache has fewer positions than are in use, all of them
    // move. Different caches may come in different calls. A call that is skipped, or repeated on the same
    // caches, is bad data, which is reported once for each sentence that it harms.
    void ReorderCaches(ListOf<XTensor*> caches, int positionDim, const ReorderOptions& options = {});

    // Writes the live beams' words so far to [sentences, beams, n], cut off at n and padded with padWord.
    // `stableLengths`, [sentences], receives how many of beam 0's are sure to begin the best hypothesis. A
    // sentence that is done has that whole hypothesis there. Both are int32 or int64. It does not wait.
    void CopyLiveWords(OutputTensor words, OutputTensor stableLengths) const;

    // Read-only, contiguous tensors that Step, Reset and Admit rewrite in the stream's order.
    [[nodiscard]] const XTensor& Words() const;        // [sentences, beams]: the model's next input
    [[nodiscard]] const XTensor& Parents() const;      // [sentences, beams]: the beam that each continues
    [[nodiscard]] const XTensor& ParentRows() const;   // [sentences x beams]: sentence x beams + parent
    [[nodiscard]] const XTensor& Scores() const;       // [sentences, beams] f32 log-probabilities, best first
    [[nodiscard]] const XTensor& StepCounts() const;   // [sentences] int32: steps taken until now or done
    [[nodiscard]] const XTensor& DoneFlags() const;    // [sentences] int32: 1 if done, else 0
    [[nodiscard]] const XTensor& AllDoneFlag() const;  // [1] int32
    [[nodiscard]] const XTensor& Status() const;       // [sentences] int32: the FaultKind met since its start

    // Copies one of those on the context's stream, after the search's earlier calls and before its later
    // ones.
    void CopyOut(const XTensor& tensor, XTensor& target) const;

    // These three wait for the stream. If one throws BadData, call it again.
    [[nodiscard]] bool IsDone() const;
    // Each sentence's hypotheses so far, best first, and the earlier found of equals first. There are at most
    // nBest, and none if every beam died first.
    [[nodiscard]] std::vector<std::vector<Hypothesis>> Results() const;
    // The same for one sentence, which reports only that sentence's bad data.
    [[nodiscard]] std::vector<Hypothesis> Take(std::int64_t slot) const;

    // Gives later calls another stream, pool or scratch. The caller orders its own reads of the search's
    // tensors, and the launches of a graph that holds a step.
    void SetContext(const Context& context);

private:
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

}  // namespace kbest
