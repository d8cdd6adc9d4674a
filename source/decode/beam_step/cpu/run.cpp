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

int Threads(const Problem& problem) {
    return core::ThreadsFor(problem.sentences * problem.beams * problem.vocabulary / kMinThreadWords);
}

Chunk NumberedChunk(const Problem& problem, std::int64_t number) {
    const int rowChunks = ChunksPerRow(problem);
    const std::int64_t row = number / rowChunks;
    return ChunkAt(problem, row / problem.beams, static_cast<int>(row % problem.beams),
                   static_cast<int>(number % rowChunks) * kChunkWords);
}

}  // namespace

void RunCpu(core::Stages& stages, const Problem& problem) {
    const std::int64_t sentenceChunks = std::int64_t{problem.beams} * ChunksPerRow(problem);
    const std::int64_t chunks = problem.sentences * sentenceChunks;
    const int threads = Threads(problem);
    const auto searchers = static_cast<int>(std::min<std::int64_t>(threads, problem.sentences));
    detail::ScratchLayout counter;
    const SentenceSearch measured(problem, counter);
    auto* const bytes = stages.NewArray<std::byte>(searchers * static_cast<std::int64_t>(counter.Bytes()));
    auto* const summaries = stages.NewArray<Summary>(chunks);
    if (!stages.IsRunning()) return;

    const Kernels kernels = ChooseKernels();
    core::InParallel(threads, [&](core::Worker worker) {
        for (std::int64_t i = worker.First(chunks), end = worker.End(chunks); i < end; ++i) {
            const Chunk chunk = NumberedChunk(problem, i);
            if (!IsFinished(problem, chunk.sentence, chunk.beam))
                summaries[i] = kernels.summarise(problem, chunk);
        }
        worker.AwaitOthers();
        worker.size = std::min(worker.size, searchers);
        if (worker.rank >= worker.size) return;
        detail::ScratchLayout arrays(bytes + worker.rank * counter.Bytes());
        SentenceSearch search(problem, arrays);
        const std::int64_t end = worker.End(problem.sentences);
        for (std::int64_t sentence = worker.First(problem.sentences); sentence < end; ++sentence)
            search.Run(sentence, summaries + sentence * sentenceChunks);
    });
}

void WriteEligibleOnCpu(core::Stages& stages, const Problem& problem, float* rows) {
    const int threads = Threads(problem);
    const std::int64_t groups = BanMasks::Groups(problem);
    auto* const masks = stages.NewArray<MaskGroup>(threads * groups);
    if (!stages.IsRunning()) return;

    const Kernels kernels = ChooseKernels();
    const int rowChunks = ChunksPerRow(problem);
    const std::int64_t chunks = problem.sentences * problem.beams * rowChunks;
    core::InParallel(threads, [&](core::Worker worker) {
        BanMasks bans(problem, masks + worker.rank * groups);
        const MaskGroup* banned = nullptr;
        const std::int64_t first = worker.First(chunks);
        for (std::int64_t i = first, end = worker.End(chunks); i < end; ++i) {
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
