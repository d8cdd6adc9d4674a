// The front of AttentionStep, over beam caches.
#include "core/dense_rows.h"
#include "core/team.h"
#include "layers/attention/front/call.h"
#include "layers/attention/front/tasks.h"

namespace kbest {
namespace attention {
namespace {

// Returns the positions that a cache can hold.
std::int64_t WriteCaches(Call& call, const XTensor& keys, const XTensor* keyCache,
                         const XTensor* valueCache) {
    const std::int64_t* const rows = call.First().tensor->dimSize;
    const std::int64_t keyHeads = keys.dimSize[2];
    core::CheckShape(call.Op(), {&keys, "the key input"}, {rows[0], rows[1], keyHeads, rows[3]});
    const core::Named caches[] = {{keyCache, "the key cache"}, {valueCache, "the value cache"}};
    for (const core::Named cache : caches) {
        call.Write(cache);
        core::CheckSameType(call.Op(), cache, call.First());
    }
    if (keyCache->order != 5 || keyCache->dimSize[2] == 0 || rows[1] == 0) {
        call.Fail(
            "the key cache has shape ", keyCache->ShapeString(),
            " but must be [sentences, beams, positions, key heads, head width], with at least 1 beam and 1 "
            "position");
    }
    const std::int64_t positions = keyCache->dimSize[2];
    call.CheckCount("a cache's positions", positions);
    for (const core::Named cache : caches)
        core::CheckShape(call.Op(), cache, {rows[0], rows[1], positions, keyHeads, rows[3]});
    return positions;
}

}  // namespace
}  // namespace attention

void _AttentionStep(const XTensor* queries, const XTensor* keys, const XTensor* values, XTensor* keyCache,
                    XTensor* valueCache, const XTensor* lengths, XTensor* output,
                    const AttentionStepOptions& options) {
    using namespace attention;
    Call call("AttentionStep", {queries, keys, values, options.scale, options.window, options.relative}, 4,
              "sentences, beams", options.context);
    const std::int64_t sentences = queries->dimSize[0];
    const std::int64_t beams = queries->dimSize[1];
    const std::int64_t positions = WriteCaches(call, *keys, keyCache, valueCache);
    call.Read({lengths, "the length list"}, core::kIndexTypes);
    core::CheckShape(call.Op(), {lengths, "the length list"}, {sentences});
    const bool hasAncestry = options.ancestry != nullptr;
    if (hasAncestry) {
        call.Read({options.ancestry, "the ancestry"}, core::kIndexTypes);
        core::CheckShape(call.Op(), {options.ancestry, "the ancestry"}, {sentences, beams, positions});
    }
    call.WriteStatus(options.status, {sentences});
    call.OutputLikeFirst(core::NewIfEmpty(output), core::kOutputName, queries->GetShape());
    if (sentences == 0) return;

    core::Stages::Run(call, [&](core::Stages& stages) {
        const int* areBucketsGood = nullptr;
        Problem problem = call.Describe(stages, areBucketsGood);
        const KeyValues caches(stages, *keyCache, *valueCache);
        const SpansOfStep spans{
            .lengths = core::TableOf(*lengths, 0)(0),
            .givenAncestry = hasAncestry ? core::TableOf(*options.ancestry, 2) : core::Table{},
            .beams = static_cast<int>(beams),
            .positions = static_cast<int>(positions),
            .sentenceStride = caches.ByteStride(0),
            .areBucketsGood = areBucketsGood,
            .ancestry = stages.NewArray<int>(hasAncestry ? options.ancestry->unitNum : 0),
            .isAncestryGood = stages.NewArray<int>(hasAncestry ? sentences : 0),
            .spans = stages.NewArray<Span>(sentences * beams),
            .sink = stages.Faults()};
        core::ForEachTeam(stages, sentences, hasAncestry ? beams * positions : beams, spans);

        const core::DenseRows rows(stages, output, 2, /*isRead=*/false);
        problem.output = rows.Get();
        problem.spans = spans.spans;
        problem.memory = caches.Describe();
        problem.newKeys = core::ReadRows(stages, keys, 2);
        problem.newValues = core::ReadRows(stages, values, 2);
        problem.longestSpan = spans.positions;
        Attend(stages, problem);
        rows.Store(stages, *output);
        caches.Store(stages, *keyCache, *valueCache);
    });
}

void AttentionStep(InputTensor queries, InputTensor keys, InputTensor values, OutputTensor keyCache,
                   OutputTensor valueCache, InputTensor lengths, OutputTensor output,
                   const AttentionStepOptions& options) {
    _AttentionStep(queries.tensor, keys.tensor, values.tensor, keyCache.tensor, valueCache.tensor,
                   lengths.tensor, output.tensor, options);
}

XTensor AttentionStep(InputTensor queries, InputTensor keys, InputTensor values, OutputTensor keyCache,
                      OutputTensor valueCache, InputTensor lengths, const AttentionStepOptions& options) {
    XTensor output;
    AttentionStep(queries, keys, values, keyCache, valueCache, lengths, output, options);
    return output;
}

}  // namespace kbest
