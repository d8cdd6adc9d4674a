// BeamStep: one step of beam search, from logits to the best continuations, in one read of the logits.
//
// With x = logit + bias and t the temperature, continuing a beam with a word scores
//
//     the beam's score + (x / t - log(sum of exp(x / t) over the beam's words))
//
// Continuations are ranked by higher score, then lower beam, then higher x, then lower word. One that an
// option rules out has score -inf and x = -inf, and so comes last. A sentence's result depends neither on the
// run nor on the rest of the batch. The CPU and a GPU agree up to the rounding of the scores.
//
// A row that is all -inf has only ruled-out continuations. So has a row with a NaN or +inf among its x, or as
// its score, which is bad data: see BadData. Every word and parent returned is in range.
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

// Every tensor is on the logits' device, and may be a strided view. Words are int8, int32 or int64,
// and flags may also be bool.
// A word of -1 means none. Any other word outside the vocabulary is bad data, and is skipped.
struct BeamStepOptions {
    bool isLogProbs = false;  // true leaves out the log-sum-exp: the input is normalised already
    float temperature = 1;    // finite and above 0

    // f32, f16 or bf16, of shape [words], [sentences, words] or [sentences, beams, words]. A bias of -inf
    // removes a word and shares its probability among the others.
    const XTensor* logitBias = nullptr;

    // Words that are ruled out, of shape [m], [sentences, m] or [sentences, beams, m]. The other words keep
    // their scores.
    const XTensor* bannedWords = nullptr;

    // Words, shaped as above, whose log-probability is multiplied by the penalty, once however often they
    // are listed.
    const XTensor* repeatedWords = nullptr;
    float repetitionPenalty = 1;  // finite and above 0; anything but 1 needs repeatedWords

    // [sentences]. A sentence with a word here has every other word ruled out, and that one is never banned.
    const XTensor* forcedWords = nullptr;

    // [sentences, beams], non-zero for a beam that has ended. Its logits and the options above are
    // ignored, and its one continuation is padWord, with x = 0 and the score unchanged.
    const XTensor* finished = nullptr;
    std::int64_t padWord = 0;  // in [0, words); anything but 0 needs `finished`

    TENSOR_DATA_TYPE indexType = X_INT;  // X_INT or X_INT64; if changed, outputs must agree
    Context context = {};

    // [sentences], int32 or int64. Receives each sentence's FaultKind, and bad data is then reported nowhere
    // else.
    XTensor* status = nullptr;

    // A bit mask that bans every word w for which bit w % 32 of entry w / 32 is not set. It is int32 or
    // uint32, and shaped as bannedWords with at least ceil(words / 32) entries.
    const XTensor* allowedWords = nullptr;
};

// `logits` is [sentences, beams, words], in f32, f16 or bf16, and `beamScores` is [sentences, beams] in f32.
// Writes each sentence's best k continuations, best first: their f32 scores, the beams that they continue (in
// [0, beams)) and their words, each [sentences, k]. Parents and words are int32 or int64.
// 0 <= k <= beams x words < 2^31. All may be strided views, and no output may overlap another tensor.
void BeamStep(InputTensor logits, InputTensor beamScores, OutputTensor scores, OutputTensor parents,
              OutputTensor words, std::int64_t k, const BeamStepOptions& options = {});

// With pointers.
void _BeamStep(const XTensor* logits, const XTensor* beamScores, XTensor* scores, XTensor* parents,
               XTensor* words, std::int64_t k, const BeamStepOptions& options = {});

struct BeamStepResult {
    XTensor scores;
    XTensor parents;
    XTensor words;
};

// Returns contiguous outputs from the context's pool: auto [scores, parents, words] = BeamStep(logits, s, 8);
BeamStepResult BeamStep(InputTensor logits, InputTensor beamScores, std::int64_t k,
                        const BeamStepOptions& options = {});

// The scratch that such a call takes from its context. It makes the same checks, and touches no element.
std::size_t BeamStepScratchBytes(InputTensor logits, InputTensor beamScores, std::int64_t k,
                                 const BeamStepOptions& options = {});

}  // namespace kbest
