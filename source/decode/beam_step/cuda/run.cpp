// BeamStep's launches and scratch on a GPU.
#include "decode/beam_step/run.h"

#include <algorithm>

#include "core/math/integer.h"
#include "decode/beam_step/cuda/kernels.h"
#include "topk/stage.h"

namespace kbest::beam {
namespace {

using core::Stages;
using math::CeilDiv;

// Sentences are batched so that their summaries, or their keys, stay within this.
constexpr std::int64_t kBatchBytes = std::int64_t{256} << 20;

std::int64_t ChunksPerRow(const Problem& problem) {
    return CeilDiv<std::int64_t>(problem.vocabulary, kChunkWords);
}

std::int64_t SentencesPerBatch(const Problem& problem, bool needsKeys) {
    auto rowBytes = ChunksPerRow(problem) * std::int64_t{sizeof(ChunkSummary)};
    if (needsKeys) rowBytes += problem.vocabulary * std::int64_t{sizeof(std::int64_t)};
    return std::clamp<std::int64_t>(kBatchBytes / (rowBytes * problem.beams), 1, problem.sentences);
}

// Every warp that reads a chunk scans its beam's lists. Past this length, making masks first is cheaper.
constexpr std::int64_t kLongestList = 256;

// Puts masks in the place of a long list.
void MaskIfLong(Stages& stages, const Problem& problem, WordSet& set) {
    if (set.list.length <= kLongestList || set.mask != nullptr) return;
    const std::int64_t groups = MaskGroups(problem.vocabulary);
    WordLists lists{.list = set.list,
                    .vocabulary = problem.vocabulary,
                    .sentences = set.list.strides.outer != 0 ? problem.sentences : 1,
                    .beams = set.list.strides.inner != 0 ? problem.beams : 1};
    lists.masks = stages.NewArray<MaskGroup>(lists.sentences * lists.beams * groups);
    if (stages.IsRunning()) LaunchMasks(lists, stages.GpuStream());
    set = {.list = {},
           .mask = lists.masks,
           .maskSentenceStride = lists.sentences > 1 ? lists.beams * groups : 0,
           .maskBeamStride = lists.beams > 1 ? groups : 0};
}

// TopK within each beam by score and x, then across the beams by score alone: its tie rule does the rest.
void SelectByTopK(Stages& stages, const Batch& batch) {
    const Problem& problem = batch.problem;
    const int perBeam = std::min(problem.k, problem.vocabulary);
    const Table beams{.outer = std::int64_t{batch.sentences} * problem.beams};
    const Table keys = stages.NewTable(beams, problem.vocabulary, X_INT64);
    const Table bestKeys = stages.NewTable(beams, perBeam, X_INT64);
    const Table words = stages.NewTable(beams, perBeam, X_INT);
    if (stages.IsRunning()) LaunchKeys(batch, static_cast<std::int64_t*>(keys.data), stages.GpuStream());
    topk::Select(stages, {keys, bestKeys, words});

    const std::int64_t listed = std::int64_t{problem.beams} * perBeam;
    const Table upperHalves{
        static_cast<int*>(bestKeys.data) + 1, X_INT, batch.sentences, 1, listed, {2 * listed, 2}};
    const Table winners = stages.NewTable(upperHalves, problem.k, X_INT);
    topk::Select(stages, {upperHalves, stages.NewTable(upperHalves, problem.k, X_INT), winners});
    if (!stages.IsRunning()) return;
    LaunchWriteResults(batch,
                       {.perBeam = perBeam,
                        .keys = static_cast<const std::int64_t*>(bestKeys.data),
                        .words = static_cast<const int*>(words.data),
                        .winners = static_cast<const int*>(winners.data)},
                       stages.GpuStream());
}

// Calls run(batch) for each batch of the problem's sentences. They share their scratch.
template <class Run>
void ForEachBatch(Stages& stages, Problem& problem, bool needsKeys, const Run& run) {
    for (WordSet* set : {&problem.banned, &problem.repeated}) MaskIfLong(stages, problem, *set);
    Batch batch{.problem = problem,
                .chunksPerRow = static_cast<unsigned>(ChunksPerRow(problem)),
                .hasWordRules = problem.banned.IsPresent() || problem.allowed.IsPresent() ||
                                problem.repeated.IsPresent() || problem.forced.IsPresent() ||
                                problem.slots != nullptr};
    const std::int64_t perBatch = SentencesPerBatch(problem, needsKeys);
    for (; batch.firstSentence < problem.sentences; batch.firstSentence += perBatch) {
        batch.sentences = static_cast<unsigned>(std::min(perBatch, problem.sentences - batch.firstSentence));
        stages.Briefly([&] { run(batch); });
    }
}

}  // namespace

void RunCuda(Stages& stages, Problem problem) {
    const std::optional<SelectorPlan> selector = PlanSelector(problem, *stages.Gpu());
    ForEachBatch(stages, problem, !selector, [&](Batch& batch) {
        batch.summaries =
            stages.NewArray<ChunkSummary>(std::int64_t{batch.sentences} * problem.beams * batch.chunksPerRow);
        if (stages.IsRunning()) LaunchSummarise(batch, stages.GpuStream());
        if (selector) {
            if (stages.IsRunning()) LaunchSelect(batch, *selector, stages.GpuStream());
            return;
        }
        if (stages.IsRunning() && problem.queries != nullptr)
            LaunchQueries(batch, *stages.Gpu(), stages.GpuStream());
        SelectByTopK(stages, batch);
    });
}

void WriteEligibleOnGpu(Stages& stages, Problem problem, float* rows) {
    ForEachBatch(stages, problem, false, [&](const Batch& batch) {
        if (stages.IsRunning()) LaunchEligible(batch, rows, stages.GpuStream());
    });
}

}  // namespace kbest::beam
