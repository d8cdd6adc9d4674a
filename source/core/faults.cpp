#include "core/faults.h"

#include <algorithm>

#include "core/arguments.h"
#include "core/for_each.h"

namespace kbest::core {
namespace {

struct Description {
    Cause cause;
    const char* op;
    const char* argument;
    const char* rowName;
    const char* problem;
};

constexpr const char* kBadWord = "a word was outside [-1, n), where n is the size of the vocabulary";
constexpr const char* kBadLogit =
    "a logit, with its bias, was NaN or +inf, or a log-probability was +inf over the temperature";
constexpr const char* kBadOffsets =
    "its two offsets fell, were outside [0, tokens], or were further apart than maxLength";
constexpr const char* kBadBucket = "a bucket was outside [0, n), where n is the rows of the relative tables";

constexpr Description kDescriptions[] = {
    {Cause::kTopKLength, "TopK", "lengths", "row",
     "the row length was outside [0, n], where n is the size of dim, and was clamped to that range"},
    {Cause::kGatherIndex, "Gather", "index", "entry",
     "the index was outside [0, n), where n is the size of its axis"},
    {Cause::kShardIndex, "TopKMerge", "index", "row",
     "a shard's index was below -1, or with its offset too large for the index output"},
    {Cause::kForcedWord, "BeamStep", "forcedWords", "sentence", kBadWord},
    {Cause::kRepeatedWord, "BeamStep", "repeatedWords", "sentence", kBadWord},
    {Cause::kBannedWord, "BeamStep", "bannedWords", "sentence", kBadWord},
    {Cause::kBeamScore, "BeamStep", "beamScores", "sentence", "a beam's score was NaN or +inf"},
    {Cause::kBeamLogit, "BeamStep", "logits", "sentence", kBadLogit},
    {Cause::kSearchLogit, "BeamSearch", "logits", "sentence", kBadLogit},
    {Cause::kSampleLogit, "Sample", "logits", "row", "a logit was NaN or +inf, or all were -inf"},
    {Cause::kMinP, "Sample", "minPs", "row", "the min-p was outside [0, 1]"},
    {Cause::kTopP, "Sample", "topPs", "row", "the top-p was outside [0, 1]"},
    {Cause::kTopK, "Sample", "topKs", "row", "the top-k was below -1"},
    {Cause::kTemperature, "Sample", "temperatures", "row", "the temperature was below 0 or not finite"},
    {Cause::kEpsilon, "Sample", "epsilons", "row", "the epsilon was outside [0, 1]"},
    {Cause::kRepetitionPenalty, "Sample", "repetitionPenalties", "row",
     "the penalty was not finite and above 0"},
    {Cause::kPresencePenalty, "Sample", "presencePenalties", "row", "the penalty was not finite"},
    {Cause::kFrequencyPenalty, "Sample", "frequencyPenalties", "row", "the penalty was not finite"},
    {Cause::kSampleRepeatedWord, "Sample", "repeatedWords", "row", kBadWord},
    {Cause::kSampleBannedWord, "Sample", "bannedWords", "row", kBadWord},
    {Cause::kShortlistWord, "Project", "shortlist", "entry",
     "the word was outside [0, n), where n is the size of the vocabulary"},
    {Cause::kEmbedToken, "Embed", "tokens", "entry",
     "the token was outside [0, n), where n is the table's rows"},
    {Cause::kEmbedPosition, "Embed", "positions", "entry",
     "the position was outside [-1, n), where n is the position table's rows"},
    {Cause::kOffsets, "Attention", "offsets", "sequence", kBadOffsets},
    {Cause::kKeyOffsets, "Attention", "keyOffsets", "sequence", kBadOffsets},
    {Cause::kAttentionBucket, "Attention", "buckets", "sequence", kBadBucket},
    {Cause::kStepBucket, "AttentionStep", "buckets", "sentence", kBadBucket},
    {Cause::kCacheLength, "AttentionStep", "lengths", "sentence",
     "the length was outside [-1, n), where n is the positions that a cache can hold"},
    {Cause::kAncestor, "AttentionStep", "ancestry", "sentence", "an ancestor was outside [0, beams)"},
    {Cause::kSearchSlot, "BeamSearch", "slots", "sentence",
     "one was outside [-1, sentences) or came twice, so no sentence took the step"},
    {Cause::kCacheSlot, "BeamSearch", "slots", "sentence",
     "one was outside [-1, sentences), so its rows of the caches were not reordered"},
    {Cause::kSearchAddition, "BeamSearch", "additions", "sentence",
     "a beam's addition was NaN or above maxAddition, so the beam died"},
    {Cause::kReorderSkipped, "BeamSearch", "caches", "sentence",
     "they were not all reordered exactly once after an earlier step, so the model has read wrong ones"},
    {Cause::kReorderRepeated, "BeamSearch", "caches", "sentence",
     "they were reordered twice after one step, but must be reordered exactly once"}};

}  // namespace

BadData DecodeFault(unsigned long long code) {
    const auto cause = static_cast<Cause>(code & ((1U << kCauseBits) - 1));
    const auto row = static_cast<std::int64_t>(~code >> kCauseBits);
    const Description& known = *std::ranges::find(kDescriptions, cause, &Description::cause);
    return {MakeMessage(known.op, ": bad data in ", known.argument, ", first in ", known.rowName, ' ', row,
                        ": ", known.problem),
            known.op, known.argument, KindOf(cause), row};
}

FaultSink SinkFor(const Arguments& arguments, detail::FaultWords& onHost) {
    static constinit std::atomic<unsigned long long> calls{0};
    if (const Table& status = arguments.Status(); status.IsPresent()) {
        const bool is64 = status.type == X_INT64;
        return {.status = static_cast<int*>(status.data),
                .statusStride = status.strides.outer * (is64 ? 2 : 1),
                .statusIs64 = is64};
    }
    if (arguments.DevID() < 0) return {.record = {.words = &onHost}};
    return {.record = detail::FaultRecordOf(arguments.DevID(), arguments.GetContext().stream),
            .decoder = DecodeFault,
            .call = ++calls};
}

void ClearStatus(Stages& stages) {
    const Table& status = stages.GetArguments().Status();
    if (!status.IsPresent() || status.outer == 0) return;
    Loop loop;
    loop.Add(status.outer, {.row = 1});
    ForEach(stages, loop, RangeCheck{.sink = stages.Faults()});
}

void SettleByRange(Stages& stages, const XTensor& integers, std::int64_t most, Cause cause) {
    if (integers.unitNum == 0) return;
    Loop loop;
    std::int64_t rows = 1;
    for (int axis = integers.order - 1; axis >= 0; rows *= integers.dimSize[axis--])
        loop.Add(integers.dimSize[axis], {.first = integers.strides[axis], .row = rows});
    loop.Fuse();
    ForEach(stages, loop,
            RangeCheck{stages.Faults(), integers.data, integers.dataType == X_INT64, most, cause});
}

}  // namespace kbest::core
