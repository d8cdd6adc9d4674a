// The front of Attention, over packed sequences.
#include <kbest/memory.h>

#include <algorithm>

#include "core/dense_rows.h"
#include "core/for_each.h"
#include "core/team.h"
#include "layers/attention/front/call.h"
#include "layers/attention/front/tasks.h"

namespace kbest {
namespace attention {
namespace {

// Returns the number of sequences.
std::int64_t ReadOffsets(Call& call, const XTensor& keys, const XTensor* offsets, const XTensor* keyOffsets) {
    call.Read({offsets, "the offset list"}, core::kIndexTypes);
    if (offsets->order != 1 || offsets->unitNum == 0)
        call.Fail("the offset list has shape ", offsets->ShapeString(), " but must be [sequences + 1]");
    call.CheckCount("the sequences", offsets->unitNum - 1);
    call.CheckCount("the keys", keys.dimSize[0]);
    const std::int64_t tokens = call.First().tensor->dimSize[0];
    if (keyOffsets != nullptr) {
        call.Read({keyOffsets, "the key offset list"}, core::kIndexTypes);
        core::CheckShape(call.Op(), {keyOffsets, "the key offset list"}, offsets->GetShape());
    } else if (keys.dimSize[0] != tokens) {
        call.Fail("there are ", keys.dimSize[0], " keys for ", tokens, " queries, which needs keyOffsets");
    }
    return offsets->unitNum - 1;
}

}  // namespace
}  // namespace attention

void _Attention(const XTensor* queries, const XTensor* keys, const XTensor* values, const XTensor* offsets,
                XTensor* output, const AttentionOptions& options) {
    using namespace attention;
    Call call("Attention", {queries, keys, values, options.scale, options.window, options.relative}, 3,
              "tokens", options.context);
    const std::int64_t sequences = ReadOffsets(call, *keys, offsets, options.keyOffsets);
    core::CheckAtLeast(call.Op(), "maxLength", options.maxLength, 0);
    call.WriteStatus(options.status, {sequences});
    call.OutputLikeFirst(core::NewIfEmpty(output), core::kOutputName, queries->GetShape());

    const std::int64_t tokens = queries->dimSize[0];
    const std::int64_t keyTokens = keys->dimSize[0];
    const std::int64_t longest = options.maxLength > 0 ? std::min(options.maxLength, keyTokens) : keyTokens;
    const bool hasKeyOffsets = options.keyOffsets != nullptr;
    const Packing ofKeys{core::TableOf(hasKeyOffsets ? *options.keyOffsets : *offsets, 0)(0), keyTokens,
                         longest};
    const Packing ofQueries = hasKeyOffsets ? Packing{core::TableOf(*offsets, 0)(0), tokens, tokens} : ofKeys;

    core::Stages::Run(call, [&](core::Stages& stages) {
        const int* areBucketsGood = nullptr;
        Problem problem = call.Describe(stages, areBucketsGood);
        int* const owners = stages.NewArray<int>(tokens);
        if (stages.IsRunning())
            XMemSet(call.DevID(), owners, 0, tokens * sizeof(int), options.context.stream);
        core::ForEachTeam(stages, sequences, tokens / std::max<std::int64_t>(sequences, 1),
                          ClaimQueries{ofQueries, ofKeys, areBucketsGood, owners, stages.Faults()});
        if (tokens == 0) return;

        problem.memory = KeyValues(stages, *keys, *values).Describe();
        auto* const spans = stages.NewArray<Span>(tokens);
        core::ForEach(stages, core::Table{.outer = tokens, .length = 1},
                      SpanOfQuery{ofQueries.offsets, ofKeys.offsets, owners, problem.memory.positionStride,
                                  options.isCausal, spans});
        const core::DenseRows rows(stages, output, 2, /*isRead=*/false);
        problem.output = rows.Get();
        problem.spans = spans;
        problem.longestSpan = static_cast<int>(longest);
        if (!options.isCausal && problem.window == 0) problem.runRows = kSequenceRunRows;
        Attend(stages, problem);
        rows.Store(stages, *output);
    });
}

void Attention(InputTensor queries, InputTensor keys, InputTensor values, InputTensor offsets,
               OutputTensor output, const AttentionOptions& options) {
    _Attention(queries.tensor, keys.tensor, values.tensor, offsets.tensor, output.tensor, options);
}

XTensor Attention(InputTensor queries, InputTensor keys, InputTensor values, InputTensor offsets,
                  const AttentionOptions& options) {
    XTensor output;
    Attention(queries, keys, values, offsets, output, options);
    return output;
}

}  // namespace kbest
