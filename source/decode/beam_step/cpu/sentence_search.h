// Finds a sentence's best continuations from the summaries of its chunks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "decode/beam_step/cpu/ban_masks.h"
#include "decode/beam_step/cpu/kernels.h"
#include "decode/beam_step/cpu/top_continuations.h"

namespace kbest::beam::cpu {

inline int ChunksPerRow(const Problem& problem) { return (problem.vocabulary - 1) / kChunkWords + 1; }

inline Chunk ChunkAt(const Problem& problem, std::int64_t sentence, int beam, int firstWord) {
    return {sentence, problem.PlaceOf(sentence), beam, firstWord,
            std::min(kChunkWords, problem.vocabulary - firstWord)};
}

inline bool IsFinished(const Problem& problem, std::int64_t sentence, int beam) {
    return problem.IsFinished(sentence, beam) || problem.PlaceOf(sentence) < 0;
}

// A chunk's maximum bounds the scores of its words. Chunks are read again in the order of those bounds, until
// no chunk can hold one of the best k. Repeated words have a penalty, so they are scored one by one first,
// and skipped in the chunks.
class SentenceSearch {
public:
    // A multiple of the cache line, so that threads share none.
    static std::size_t ScratchBytes(const Problem& problem);

    SentenceSearch(const Problem& problem, const Kernels& kernels, std::byte* scratch);

    // `summaries` has the sentence's chunks, beam by beam. Those of finished beams are not read.
    void Run(std::int64_t sentence, const Summary* summaries);

private:
    struct Layout;
    struct Beam {
        bool isLive = false;
        Normaliser normaliser = {NAN, NAN};
        float score = 0;
        const MaskGroup* banned = nullptr;
        int forcedWord = kNoWord;
    };

    SentenceSearch(const Problem& problem, const Kernels& kernels, const Layout& layout);

    void AddBeam(int beam, std::span<const Summary> row);
    [[nodiscard]] bool IsGoodScore(float score) const;
    [[nodiscard]] bool IsGoodMaximum(float maximum) const;
    [[nodiscard]] Normaliser NormaliserOf(int beam, std::span<const Summary> row, const Summary& best) const;
    void AddRepeatedWords(int beam);
    void AddRuledOut(int beam, int exceptWord);
    void SearchChunks();
    void SearchChunk(const Chunk& chunk);
    void Write();
    void AnswerQueries(int beam, std::span<const Summary> row, ScoreQueries queries);
    [[nodiscard]] Continuation ContinueByRules(int beam, int word) const;

    [[nodiscard]] int WordOf(std::int64_t entry, core::Cause ifBad) const;
    // Calls visit(word) for each of the beam's repeated words, and so checks their list.
    template <class Visit>
    void ForEachRepeated(int beam, const Visit& visit) const;
    [[nodiscard]] bool IsRepeated(int beam, int word) const;
    [[nodiscard]] Continuation Continue(int beam, int word, float x, float penalty) const;
    [[nodiscard]] float ValueOf(int beam, int word) const;
    [[nodiscard]] MaskGroup* OfferedBy(int beam) const;

    const Problem& problem_;
    const Kernels& kernels_;
    Continuation* candidates_;
    Continuation* bounds_;  // one for each chunk that is still to be searched
    Beam* beams_;
    MaskGroup* offered_;  // for each beam, the repeated words that it has offered; null with no penalty
    BanMasks bans_;

    std::int64_t sentence_ = 0;
    std::int64_t boundCount_ = 0;
    TopContinuations best_;
};

}  // namespace kbest::beam::cpu
