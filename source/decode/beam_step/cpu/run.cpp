// BeamStep on the CPU. All threads summarise the chunks, which is the only full read of the logits. Then each
// thread searches whole sentences.
#include "decode/beam_step/run.h"

#include "core/threads.h"
#include "decode/beam_step/cpu/sentence_search.h"

namespace kbest::beam {
namespace {

using namespace cpu;

// Waking a thread takes a few microseconds, and this many words take several times that.
constexpr std::int64_t kMinThreadWords = 32768;

struct Plan {
    explicit Plan(const Problem& problem)
        : sentenceChunks(std::int64_t{problem.beams} * ChunksPerRow(problem)),
          chunks(problem.sentences * sentenceChunks),
          threads(core::ThreadsFor(problem.sentences * problem.beams * problem.vocabulary / kMinThreadWords)),
          searchers(static_cast<int>(std::min<std::int64_t>(threads, problem.sentences))),
          searchBytes(SentenceSearch::ScratchBytes(problem)) {}

    std::int64_t sentenceChunks;
    std::int64_t chunks;
    int threads;
    int searchers;
    std::size_t searchBytes;
};

Chunk NumberedChunk(const Problem& problem, std::int64_t number) {
    const int rowChunks = ChunksPerRow(problem);
    const std::int64_t row = number / rowChunks;
    return ChunkAt(problem, row / problem.beams, static_cast<int>(row % problem.beams),
                   static_cast<int>(number % rowChunks) * kChunkWords);
}

void Summarise(const Problem& problem, const Kernels& kernels, std::int64_t begin, std::int64_t end,
               Summary* summaries) {
    for (std::int64_t i = begin; i < end; ++i) {
        const Chunk chunk = NumberedChunk(problem, i);
        if (!IsFinished(problem, chunk.sentence, chunk.beam))
            summaries[i] = kernels.summarise(problem, chunk);
    }
}

}  // namespace

void RunCpu(core::Stages& stages, const Problem& problem) {
    const Plan plan(problem);
    auto* const bytes =
        stages.NewArray<std::byte>(plan.searchers * static_cast<std::int64_t>(plan.searchBytes));
    auto* const summaries = stages.NewArray<Summary>(plan.chunks);
    if (!stages.IsRunning()) return;

    const Kernels kernels = ChooseKernels();
    core::InParallel(plan.threads, [&](core::Worker worker) {
        Summarise(problem, kernels, worker.First(plan.chunks), worker.End(plan.chunks), summaries);
        worker.AwaitOthers();
        worker.size = std::min(worker.size, plan.searchers);
        if (worker.rank >= worker.size) return;
        SentenceSearch search(problem, kernels, bytes + worker.rank * plan.searchBytes);
        const std::int64_t end = worker.End(problem.sentences);
        for (std::int64_t sentence = worker.First(problem.sentences); sentence < end; ++sentence)
            search.Run(sentence, summaries + sentence * plan.sentenceChunks);
    });
}

void WriteEligibleOnCpu(core::Stages& stages, const Problem& problem, float* rows) {
    const Plan plan(problem);
    const std::int64_t groups = BanMasks::Groups(problem);
    auto* const masks = stages.NewArray<MaskGroup>(plan.threads * groups);
    if (!stages.IsRunning()) return;

    const Kernels kernels = ChooseKernels();
    const int rowChunks = ChunksPerRow(problem);
    core::InParallel(plan.threads, [&](core::Worker worker) {
        BanMasks bans(problem, masks + worker.rank * groups);
        const MaskGroup* banned = nullptr;
        const std::int64_t first = worker.First(plan.chunks);
        for (std::int64_t i = first, end = worker.End(plan.chunks); i < end; ++i) {
            const Chunk chunk = NumberedChunk(problem, i);
            if (i == first || chunk.firstWord == 0) banned = bans.Of(chunk.sentence, chunk.beam);
            ChunkValues values;
            kernels.load(problem, chunk, values);
            if (banned != nullptr) kernels.hide(banned, chunk, values);
            if (banned != nullptr && HasWord(banned, problem.vocabulary))
                problem.faults.Report(chunk.sentence, core::Cause::kBannedWord);
            std::copy_n(values.x, chunk.words, rows + i / rowChunks * problem.vocabulary + chunk.firstWord);
        }
    });
}

}  // namespace kbest::beam
