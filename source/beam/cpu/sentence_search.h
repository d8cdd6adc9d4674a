// Finds a sentence's best continuations from the summaries of its chunks.
#pragma once

#include <cstddef>
#include <cstdint>

#include "beam/cpu/best_list.h"
#include "beam/cpu/kernels.h"

namespace kbest::beam::cpu {

inline int ChunksPerRow(const Problem& problem) { return (problem.vocabulary - 1) / kChunkWords + 1; }

inline Chunk ChunkAt(const Problem& problem, std::int64_t sentence, int beam, int firstWord) {
    return {sentence, beam, firstWord, std::min(kChunkWords, problem.vocabulary - firstWord)};
}

inline bool IsFinished(const Problem& problem, std::int64_t sentence, int beam) {
    const Operand& finished = problem.finished;
    return finished.data != nullptr && finished.Integer(finished.Offset(sentence, beam)) != 0;
}

// A chunk's maximum bounds the scores of its words. Chunks are read again in the order of those bounds, until
// none can hold a winner. Words that an option singles out are offered by themselves, and skipped there.
class SentenceSearch {
public:
    // A multiple of the cache line, so that threads share none.
    static std::size_t ScratchBytes(const Problem& problem);

    SentenceSearch(const Problem& problem, const Kernels& kernels, std::byte* scratch);

    // `summaries` has the sentence's chunks, beam by beam. Those of finished beams are not read.
    void Run(std::int64_t sentence, const Summary* summaries);

    // The last fault met in any sentence, or 0.
    [[nodiscard]] int Fault() const { return fault_; }

private:
    struct Layout;
    struct Beam {
        Normaliser normaliser;
        float score;
    };

    void AddBeam(int beam, int forcedWord, const Summary* summaries);
    void AddListedWords(int beam);
    void AddRuledOut(int beam, int exceptWord);
    void SearchChunks();
    void SearchChunk(const Chunk& chunk);
    void Write();

    int WordAt(const Operand& list, int beam, std::int64_t item);
    [[nodiscard]] bool IsRepeated(int beam, int word);
    [[nodiscard]] Continuation Continue(int beam, int word, float x, float penalty) const;
    [[nodiscard]] float ValueOf(int beam, int word) const;
    [[nodiscard]] bool IsListed(int beam, int word) const;
    bool MarkListed(int beam, int word);

    const Problem& problem_;
    const Kernels& kernels_;
    Continuation* candidates_;
    Continuation* bounds_;  // one for each chunk that is still to be searched
    Beam* beams_;
    std::uint8_t* listed_;  // a bit for each beam and word; null without lists

    std::int64_t sentence_ = 0;
    std::int64_t boundCount_ = 0;
    BestList best_;
    int fault_ = 0;
};

}  // namespace kbest::beam::cpu
