// The C operators and their scratch queries.
#include <kbest/beam_step.h>
#include <kbest/c_api.h>
#include <kbest/project.h>
#include <kbest/sample.h>
#include <kbest/sort.h>
#include <kbest/topk.h>

#include "arguments.h"

namespace kbest::capi {
namespace {

TopKOptions Convert(Arguments& arguments, const kbest_topk_options* given, const Context& context = {}) {
    const auto options = arguments.Read(given, KBEST_TOPK_OPTIONS_INIT, "options");
    return {.largest = options.largest != 0,
            .isSorted = options.sorted != 0,
            .lengths = arguments.OptionalTensor(options.lengths, "lengths"),
            .context = context,
            .status = arguments.OptionalTensor(options.status, "status")};
}

SortOptions Convert(Arguments& arguments, const kbest_sort_options* given, const Context& context = {}) {
    const auto options = arguments.Read(given, KBEST_SORT_OPTIONS_INIT, "options");
    return {.descending = options.descending != 0, .context = context};
}

static_assert(KBEST_ALIGNED_ROW_STRIDE(65) == AlignedRowStride(65));

ProjectOptions Convert(Arguments& arguments, const kbest_project_options* given,
                       const Context& context = {}) {
    const auto options = arguments.Read(given, KBEST_PROJECT_OPTIONS_INIT, "options");
    return {.bias = arguments.OptionalTensor(options.bias, "bias"),
            .shortlist = arguments.OptionalTensor(options.shortlist, "shortlist"),
            .allowTF32 = options.allow_tf32 != 0,
            .context = context,
            .status = arguments.OptionalTensor(options.status, "status")};
}

BeamStepOptions Convert(Arguments& arguments, const kbest_beam_step_options* given,
                        const Context& context = {}) {
    const auto options = arguments.Read(given, KBEST_BEAM_STEP_OPTIONS_INIT, "options");
    return {.isLogProbs = options.is_log_probs != 0,
            .temperature = options.temperature,
            .logitBias = arguments.OptionalTensor(options.logit_bias, "logit_bias"),
            .bannedWords = arguments.OptionalTensor(options.banned_words, "banned_words"),
            .repeatedWords = arguments.OptionalTensor(options.repeated_words, "repeated_words"),
            .repetitionPenalty = options.repetition_penalty,
            .forcedWords = arguments.OptionalTensor(options.forced_words, "forced_words"),
            .finished = arguments.OptionalTensor(options.finished, "finished"),
            .padWord = options.pad_word,
            .context = context,
            .status = arguments.OptionalTensor(options.status, "status"),
            .allowedWords = arguments.OptionalTensor(options.allowed_words, "allowed_words")};
}

SampleOptions Convert(Arguments& arguments, const kbest_sample_options* given, const Context& context = {}) {
    const auto options = arguments.Read(given, KBEST_SAMPLE_OPTIONS_INIT, "options");
    return {
        .temperature = options.temperature,
        .topK = options.top_k,
        .topP = options.top_p,
        .minP = options.min_p,
        .seed = UnlessUnset<std::uint64_t, OptionalNumber>(options.seed),
        .offset = UnlessUnset<std::int64_t, OptionalNumber>(options.offset),
        .temperatures = arguments.OptionalTensor(options.temperatures, "temperatures"),
        .topKs = arguments.OptionalTensor(options.top_ks, "top_ks"),
        .topPs = arguments.OptionalTensor(options.top_ps, "top_ps"),
        .minPs = arguments.OptionalTensor(options.min_ps, "min_ps"),
        .seeds = arguments.OptionalTensor(options.seeds, "seeds"),
        .offsets = arguments.OptionalTensor(options.offsets, "offsets"),
        .nextOffsets = arguments.OptionalTensor(options.next_offsets, "next_offsets"),
        .context = context,
        .status = arguments.OptionalTensor(options.status, "status"),
        .epsilon = options.epsilon,
        .logitBias = arguments.OptionalTensor(options.logit_bias, "logit_bias"),
        .bannedWords = arguments.OptionalTensor(options.banned_words, "banned_words"),
        .allowedWords = arguments.OptionalTensor(options.allowed_words, "allowed_words"),
        .repeatedWords = arguments.OptionalTensor(options.repeated_words, "repeated_words"),
        .repetitionPenalty = options.repetition_penalty == 0 ? 1 : options.repetition_penalty,
        .presencePenalty = options.presence_penalty,
        .frequencyPenalty = options.frequency_penalty,
        .epsilons = arguments.OptionalTensor(options.epsilons, "epsilons"),
        .repetitionPenalties = arguments.OptionalTensor(options.repetition_penalties, "repetition_penalties"),
        .presencePenalties = arguments.OptionalTensor(options.presence_penalties, "presence_penalties"),
        .frequencyPenalties = arguments.OptionalTensor(options.frequency_penalties, "frequency_penalties"),
        .modelLogProbs = arguments.OptionalTensor(options.model_log_probs, "model_log_probs"),
        .bestLogProbs = arguments.OptionalTensor(options.best_log_probs, "best_log_probs"),
        .bestWords = arguments.OptionalTensor(options.best_words, "best_words")};
}

// The tensors of TopK and of Sort.
struct Ranking {
    Ranking(Arguments& arguments, const kbest_tensor* input, const kbest_tensor* values,
            const kbest_tensor* positions, bool mayLackValues = false)
        : a(arguments.Tensor(input, "input")),
          b(mayLackValues ? arguments.OptionalTensor(values, "values") : arguments.Tensor(values, "values")),
          index(arguments.OptionalTensor(positions, "index")) {}

    const XTensor* a;
    XTensor* b;
    XTensor* index;
};

void RunTopK(const Ranking& tensors, int dim, std::int64_t k, const TopKOptions& options) {
    if (tensors.b == nullptr) return TopKIndices(*tensors.a, *tensors.index, dim, k, options);
    _TopK(tensors.a, tensors.b, tensors.index, dim, k, options);
}

}  // namespace
}  // namespace kbest::capi

using namespace kbest;
using namespace kbest::capi;

kbest_status kbest_topk(const kbest_tensor* input, const kbest_tensor* values, const kbest_tensor* index,
                        int32_t dim, int64_t k, const kbest_topk_options* options,
                        const kbest_context* context) {
    return Guarded(__func__, [&](Arguments& arguments) {
        const Ranking tensors(arguments, input, values, index, index != nullptr);
        RunTopK(tensors, dim, k, Convert(arguments, options, arguments.ContextOn(tensors.a->devID, context)));
    });
}

kbest_status kbest_topk_scratch_bytes(const kbest_tensor* input, const kbest_tensor* values,
                                      const kbest_tensor* index, int32_t dim, int64_t k,
                                      const kbest_topk_options* options, size_t* bytes) {
    return Guarded(__func__, [&](Arguments& arguments) {
        const Ranking tensors(arguments, input, values, index, index != nullptr);
        arguments.NotNull(bytes, "bytes") = detail::ScratchBytesOf(
            Convert(arguments, options), [&](const TopKOptions& dry) { RunTopK(tensors, dim, k, dry); });
    });
}

kbest_status kbest_sort(const kbest_tensor* input, const kbest_tensor* values, const kbest_tensor* index,
                        int32_t dim, const kbest_sort_options* options, const kbest_context* context) {
    return Guarded(__func__, [&](Arguments& arguments) {
        const auto [a, b, positions] = Ranking(arguments, input, values, index);
        _Sort(a, b, positions, dim, Convert(arguments, options, arguments.ContextOn(a->devID, context)));
    });
}

kbest_status kbest_sort_scratch_bytes(const kbest_tensor* input, const kbest_tensor* values,
                                      const kbest_tensor* index, int32_t dim,
                                      const kbest_sort_options* options, size_t* bytes) {
    return Guarded(__func__, [&](Arguments& arguments) {
        const auto [a, b, positions] = Ranking(arguments, input, values, index);
        arguments.NotNull(bytes, "bytes") =
            SortScratchBytes(a, b, positions, dim, Convert(arguments, options));
    });
}

kbest_status kbest_project(const kbest_tensor* hidden, const kbest_tensor* weight, const kbest_tensor* logits,
                           const kbest_project_options* options, const kbest_context* context) {
    return Guarded(__func__, [&](Arguments& arguments) {
        const XTensor* input = arguments.Tensor(hidden, "hidden");
        _Project(input, arguments.Tensor(weight, "weight"), arguments.Tensor(logits, "logits"),
                 Convert(arguments, options, arguments.ContextOn(input->devID, context)));
    });
}

kbest_status kbest_project_scratch_bytes(const kbest_tensor* hidden, const kbest_tensor* weight,
                                         const kbest_tensor* logits, const kbest_project_options* options,
                                         size_t* bytes) {
    return Guarded(__func__, [&](Arguments& arguments) {
        const auto call = [&](const ProjectOptions& dry) {
            _Project(arguments.Tensor(hidden, "hidden"), arguments.Tensor(weight, "weight"),
                     arguments.Tensor(logits, "logits"), dry);
        };
        arguments.NotNull(bytes, "bytes") = detail::ScratchBytesOf(Convert(arguments, options), call);
    });
}

kbest_status kbest_beam_step(const kbest_tensor* logits, const kbest_tensor* beam_scores,
                             const kbest_tensor* scores, const kbest_tensor* parents,
                             const kbest_tensor* words, int64_t k, const kbest_beam_step_options* options,
                             const kbest_context* context) {
    return Guarded(__func__, [&](Arguments& arguments) {
        const XTensor* input = arguments.Tensor(logits, "logits");
        _BeamStep(input, arguments.Tensor(beam_scores, "beam_scores"), arguments.Tensor(scores, "scores"),
                  arguments.Tensor(parents, "parents"), arguments.Tensor(words, "words"), k,
                  Convert(arguments, options, arguments.ContextOn(input->devID, context)));
    });
}

kbest_status kbest_beam_step_scratch_bytes(const kbest_tensor* logits, const kbest_tensor* beam_scores,
                                           int64_t k, const kbest_beam_step_options* options, size_t* bytes) {
    return Guarded(__func__, [&](Arguments& arguments) {
        const XTensor* input = arguments.Tensor(logits, "logits");
        arguments.NotNull(bytes, "bytes") = BeamStepScratchBytes(
            *input, *arguments.Tensor(beam_scores, "beam_scores"), k, Convert(arguments, options));
    });
}

kbest_status kbest_sample(const kbest_tensor* logits, const kbest_tensor* words,
                          const kbest_tensor* log_probs, const kbest_sample_options* options,
                          const kbest_context* context) {
    return Guarded(__func__, [&](Arguments& arguments) {
        const XTensor* input = arguments.Tensor(logits, "logits");
        _Sample(input, arguments.Tensor(words, "words"), arguments.OptionalTensor(log_probs, "log_probs"),
                Convert(arguments, options, arguments.ContextOn(input->devID, context)));
    });
}

kbest_status kbest_sample_scratch_bytes(const kbest_tensor* logits, const kbest_sample_options* options,
                                        size_t* bytes) {
    return Guarded(__func__, [&](Arguments& arguments) {
        const XTensor* input = arguments.Tensor(logits, "logits");
        arguments.NotNull(bytes, "bytes") = SampleScratchBytes(*input, Convert(arguments, options));
    });
}
