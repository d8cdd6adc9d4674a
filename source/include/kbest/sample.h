// Sample: draws one word from each row of logits.
//
// The bias, the penalties and the bans change the logits, in this order. Words are then ranked as TopK ranks
// them, and weigh exp((logit - the row's maximum) / temperature). Top-k, top-p, min-p and epsilon each keep a
// leading part of that ranking, in this order, and the best word is always kept (by the last two, its equals
// as well). The draw is among the kept words, in proportion to their weights.
//
// A row's word depends only on its logits, its settings and its random number: not on the device, the threads
// or the rest of the batch. That number is Philox4x32-10's for the key `seed` and the counter (offset, row).
// Calls with the same seed and offset repeat, so give each step of a text its own offset. With neither, every
// call and every launch of a graph draws anew.
//
// A row that is all -inf, or holds a NaN or +inf, is bad data. It gives the word that TopK ranks first and a
// log-probability of NaN. Every word returned is in range.
//
// On a GPU a call enqueues its work and returns. A wrong call throws InvalidArgument and writes nothing.
#pragma once

#include <kbest/context.h>
#include <kbest/export.h>
#include <kbest/input_tensor.h>
#include <kbest/output_tensor.h>
#include <kbest/xtensor.h>

#include <cstddef>
#include <cstdint>

namespace KBEST_EXPORT kbest {

// A number that is 0 until it is set, and remembers whether it was.
template <class T>
class OptionalNumber {
public:
    // NOLINTBEGIN(google-explicit-constructor): it is written and read as a plain number.
    constexpr OptionalNumber() = default;
    constexpr OptionalNumber(T value) : value_(value), isSet_(true) {}
    constexpr operator T() const { return value_; }
    // NOLINTEND(google-explicit-constructor)

    [[nodiscard]] constexpr bool IsSet() const { return isSet_; }

    constexpr OptionalNumber& operator+=(T more) { return *this = value_ + more; }
    constexpr OptionalNumber& operator++() { return *this += 1; }
    constexpr T operator++(int) { return ++*this - 1; }

private:
    T value_ = 0;
    bool isSet_ = false;
};

struct SampleOptions {
    float temperature = 1;  // finite and at least 0. 0 takes the best word
    std::int64_t topK = 0;  // keeps the best topK words, or all with 0 or -1
    float topP = 1;  // in [0, 1]. Keeps a word while those above it hold under topP of the top k's weight
    float minP = 0;  // in [0, 1]. Keeps the words that weigh at least minP times the best
    OptionalNumber<std::uint64_t> seed = {};
    OptionalNumber<std::int64_t> offset = {};  // taken modulo 2^64

    // Settings for each row, on the logits' device: [rows], or one value for all. Each takes the place of its
    // scalar, which must keep its default; but a topK above 0 limits every row, and makes the call faster.
    // A setting out of range is bad data, and its row takes its best word, with a log-probability of NaN.
    // Each is of any float type, int32 or int64, but topKs are integers.
    const XTensor* temperatures = nullptr;
    const XTensor* topKs = nullptr;
    const XTensor* topPs = nullptr;
    const XTensor* minPs = nullptr;

    // [rows] of 32- or 64-bit integers, taken modulo 2^64. With `seeds` the counter's row is 0, so that a
    // request draws the same words wherever it stands in a batch.
    const XTensor* seeds = nullptr;
    const XTensor* offsets = nullptr;  // may also be one value for all

    // Likewise. Receives each row's offset plus 1. It may be `offsets` itself, and then each
    // launch of a graph takes the next offset.
    XTensor* nextOffsets = nullptr;

    TENSOR_DATA_TYPE indexType = X_INT;  // X_INT or X_INT64; if changed, outputs must agree
    Context context = {};

    // [rows], int32 or int64. Receives each row's FaultKind, and bad data is then reported nowhere else.
    XTensor* status = nullptr;

    float epsilon = 0;  // in [0, 1]. Keeps the words that have at least this share of what the others keep

    // These four are [m] for all rows, or [rows, m], and are otherwise as in BeamStepOptions.
    const XTensor* logitBias = nullptr;
    const XTensor* bannedWords = nullptr;
    const XTensor* allowedWords = nullptr;
    const XTensor* repeatedWords = nullptr;

    // For each repeated word, a logit above 0 is divided by the first, and any other is multiplied by it. The
    // second is then subtracted once, and the third once for each time that the word is listed.
    float repetitionPenalty = 1;  // finite and above 0
    float presencePenalty = 0;    // finite
    float frequencyPenalty = 0;   // finite

    // More settings for each row.
    const XTensor* epsilons = nullptr;
    const XTensor* repetitionPenalties = nullptr;
    const XTensor* presencePenalties = nullptr;
    const XTensor* frequencyPenalties = nullptr;

    // The model's own log-probabilities, from the logits as they were given, in f32: of each drawn word,
    // [rows], and of each row's best n words, [rows, n], best first. Those words go to bestWords.
    XTensor* modelLogProbs = nullptr;
    XTensor* bestLogProbs = nullptr;
    XTensor* bestWords = nullptr;
};

// `logits` is [rows, words], in f32, f16 or bf16, with 1 <= words < 2^31. Writes each row's word to `words`,
// which is [rows], int32 or int64. All may be strided views, and no output may overlap another tensor.
// One row may also be given as [words], and every other tensor then lacks the axis of rows too.
void Sample(InputTensor logits, OutputTensor words, const SampleOptions& options = {});

// Also writes, to [rows] of f32, the log of the probability with which the word was drawn: after the
// temperature and the filters.
void Sample(InputTensor logits, OutputTensor words, OutputTensor logProbs, const SampleOptions& options = {});

// With pointers. `logProbs` may be null.
void _Sample(const XTensor* logits, XTensor* words, XTensor* logProbs, const SampleOptions& options = {});

struct SampleResult {
    XTensor words;
    XTensor logProbs;
};

// Returns contiguous outputs from the context's pool: Sample(logits, {.topP = 0.9F, .offset = step}).words
SampleResult Sample(InputTensor logits, const SampleOptions& options = {});

// The scratch that such a call takes from its context. It makes the same checks, and touches no element.
std::size_t SampleScratchBytes(InputTensor logits, const SampleOptions& options = {});

namespace detail {

// Sample's first pass alone, for a caller that holds only part of a vocabulary. Writes the logits after the
// bias, the penalties and the bans to `adjusted`, which is contiguous f32 of their shape. It reports no bad
// data: a listed word outside the row is skipped, and a row with a penalty out of range is not penalised.
void AdjustLogits(InputTensor logits, OutputTensor adjusted, const SampleOptions& options);

}  // namespace detail

}  // namespace kbest
