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
    return core::ThreadsFor(problem.sentences * problem.beams * problem.vocabulary /
                            core::LeastShare(kMinThreadWords));
}

Chunk NumberedChunk(const Problem& problem, std::int64_t number) {
    const int rowChunks = ChunksPerRow(problem);
    const std::int64_t row = number / rowChunks;
    return ChunkAt(problem, row / problem.beams, static_cast<int>(row % problem.beams),
                   static_cast<int>(number % rowChunks) * kChunkWords);
}

// Calls visit(number, chunk, bans) for the worker's share of the chunks, and skip(number, chunk) instead for
// those of a beam with no logits. `bans` is the beam's mask, or null if it has none or `masks` is null.
template <class Visit, class Skip>
void ForOwnChunks(const Problem& problem, core::Worker worker, BanMasks* masks, const Visit& visit,
                  const Skip& skip) {
    const std::int64_t chunks = problem.sentences * problem.beams * ChunksPerRow(problem);
    const MaskGroup* banned = nullptr;
    const std::int64_t first = worker.First(chunks);
    for (std::int64_t i = first, end = worker.End(chunks); i < end; ++i) {
        const Chunk chunk = NumberedChunk(problem, i);
        if (chunk.sentence < 0 || problem.IsFinished(chunk.sentence, chunk.beam)) {
            skip(i, chunk);
            continue;
        }
        if (masks != nullptr && (i == first || chunk.firstWord == 0))
            banned = masks->Of(chunk.place, chunk.beam);
        visit(i, chunk, banned);
    }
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
    const std::int64_t groups = problem.normalisesAfterBans ? BanMasks::Groups(problem) : 0;
    auto* const masks = stages.NewArray<MaskGroup>(threads * groups);
    if (!stages.IsRunning()) return;

    const Kernels kernels = ChooseKernels();
    core::InParallel(threads, [&](core::Worker worker) {
        BanMasks bans(problem, masks + worker.rank * groups);
        const auto summarise = [&](std::int64_t i, const Chunk& chunk, const MaskGroup* banned) {
            summaries[i] = kernels.summarise(problem, chunk, banned);
        };
        ForOwnChunks(problem, worker, problem.normalisesAfterBans ? &bans : nullptr, summarise,
                     [](std::int64_t /*i*/, const Chunk& /*chunk*/) {});
    });
    // A region of the same size reuses the threads of the last.
    core::InParallel(searchers > 1 ? threads : 1, [&](core::Worker worker) {
        worker.size = std::min(worker.size, searchers);
        if (worker.rank >= worker.size) return;
        detail::ScratchLayout arrays(bytes + worker.rank * counter.Bytes());
        SentenceSearch search(problem, arrays);
        const std::int64_t end = worker.End(problem.sentences);
        for (std::int64_t place = worker.First(problem.sentences); place < end; ++place)
            search.Run(place, summaries + place * sentenceChunks);
    });
}

void WriteEligibleOnCpu(core::Stages& stages, const Problem& problem, float* rows) {
    const int threads = Threads(problem);
    const std::int64_t groups = BanMasks::Groups(problem);
    auto* const masks = stages.NewArray<MaskGroup>(threads * groups);
    if (!stages.IsRunning()) return;

    const Kernels kernels = ChooseKernels();
    const int rowChunks = ChunksPerRow(problem);
    const auto target = [&](std::int64_t i, const Chunk& chunk) {
        return rows + i / rowChunks * problem.vocabulary + chunk.firstWord;
    };
    const auto write = [&](std::int64_t i, const Chunk& chunk, const MaskGroup* banned) {
        ChunkValues values;
        kernels.load(problem, chunk, values);
        if (banned != nullptr) kernels.hide(banned, chunk, values);
        if (banned != nullptr && HasWord(banned, problem.vocabulary))
            problem.faults.Report(chunk.sentence, core::Cause::kBannedWord);
        std::copy_n(values.x, chunk.words, target(i, chunk));
    };
    core::InParallel(threads, [&](core::Worker worker) {
        BanMasks bans(problem, masks + worker.rank * groups);
        ForOwnChunks(problem, worker, &bans, write, [&](std::int64_t i, const Chunk& chunk) {
            std::fill_n(target(i, chunk), chunk.words, kMinusInfinity);
        });
    });
}

}  // namespace kbest::beam
