// Finds a sentence's best continuations from the summaries of its chunks.
#pragma once

#include <kbest/scratch_layout.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/math/log_sum.h"
#include "decode/beam_step/cpu/ban_masks.h"
#include "decode/beam_step/cpu/kernels.h"
#include "decode/beam_step/cpu/top_continuations.h"

namespace kbest::beam::cpu {

inline int ChunksPerRow(const Problem& problem) { return (problem.vocabulary - 1) / kChunkWords + 1; }

inline Chunk ChunkAt(const Problem& problem, std::int64_t place, int beam, int firstWord) {
    return {problem.SentenceAt(place), place, beam, firstWord,
            std::min(kChunkWords, problem.vocabulary - firstWord)};
}

// A chunk's maximum bounds the scores of its words. Chunks are read again in the order of those bounds, until
// no chunk can hold one of the best k. Repeated words have a penalty, so they are scored one by one first,
// and skipped in the chunks.
class SentenceSearch {
public:
    // It only takes its arrays, so a layout with no memory measures them. Each starts a cache line.
    SentenceSearch(const Problem& problem, detail::ScratchLayout& arrays)
        : problem_(problem),
          candidates_(arrays.Take<Continuation>(TopContinuations::Capacity(problem.k))),
          bounds_(arrays.Take<Continuation>(std::int64_t{problem.beams} * ChunksPerRow(problem))),
          beams_(arrays.Take<Beam>(problem.beams)),
          offered_(problem.repeated.IsPresent()
                       ? arrays.Take<MaskGroup>(std::int64_t{problem.beams} * MaskGroups(problem.vocabulary))
                       : nullptr),
          bans_(problem, arrays.Take<MaskGroup>(BanMasks::Groups(problem))),
          best_(candidates_, problem.k) {}

    // `summaries` has the sentence's chunks, beam by beam. Those of finished beams are not read.
    void Run(std::int64_t place, const Summary* summaries) {
        place_ = place;
        sentence_ = problem_.SentenceAt(place);
        if (sentence_ < 0) return;
        boundCount_ = 0;
        best_ = TopContinuations(candidates_, problem_.k);
        const std::size_t chunks = ChunksPerRow(problem_);
        for (int beam = 0; beam < problem_.beams; ++beam) AddBeam(beam, {summaries + beam * chunks, chunks});
        SearchChunks();
        Write();
        for (int beam = 0; beam < problem_.beams; ++beam) {
            if (problem_.normalisers != nullptr)
                problem_.normalisers[place * problem_.beams + beam] = beams_[beam].normaliser;
            if (problem_.queries != nullptr)
                AnswerQueries(beam, {summaries + beam * chunks, chunks},
                              problem_.queries[sentence_ * problem_.beams + beam]);
        }
    }

private:
    using Cause = core::Cause;

    struct Beam {
        bool isLive = false;
        Normaliser normaliser = {NAN, NAN};
        float score = 0;
        const MaskGroup* banned = nullptr;
        int forcedWord = kNoWord;
    };

    // The beam's best word comes from a search of that beam alone.
    void AnswerQueries(int beam, std::span<const Summary> row, ScoreQueries queries) {
        if (queries.count == 0) return;
        boundCount_ = 0;
        best_ = TopContinuations(candidates_, 1);
        AddBeam(beam, row);
        SearchChunks();
        const Continuation best = best_.Sorted().front();
        queries.items[0] = {best.word, best.score};
        for (ScoreQuery& query : std::span(queries.items, queries.count).subspan(1))
            query.score = query.word == kNoWord ? kMinusInfinity : ContinueByRules(beam, query.word).score;
    }

    [[nodiscard]] Continuation ContinueByRules(int beam, int word) const {
        const Beam& known = beams_[beam];
        const bool isBanned = known.banned != nullptr && HasWord(known.banned, word);
        if (!known.isLive || (known.forcedWord != kNoWord ? word != known.forcedWord : isBanned))
            return RuledOut(beam, word);
        return Continue(beam, word, ValueOf(beam, word),
                        IsRepeated(beam, word) ? problem_.repetitionPenalty : 1);
    }

    void AddBeam(int beam, std::span<const Summary> row) {
        beams_[beam] = {};
        const float score = problem_.BeamScore(sentence_, beam);
        const bool isGoodScore = score < INFINITY;
        if (!isGoodScore) problem_.faults.Report(sentence_, Cause::kBeamScore);
        if (problem_.IsFinished(sentence_, beam)) {
            if (isGoodScore) best_.Offer({score, beam, 0, problem_.padWord});
            return AddRuledOut(beam, isGoodScore ? problem_.padWord : kNoWord);
        }

        // Every list is checked, whether or not it comes to matter.
        const MaskGroup* banned = bans_.Of(place_, beam);
        if (banned != nullptr && HasWord(banned, problem_.vocabulary))
            problem_.faults.Report(sentence_, Cause::kBannedWord);
        const int forcedWord = problem_.forced.IsPresent()
                                   ? WordOf(problem_.forced(sentence_).Get(), Cause::kForcedWord)
                                   : kNoWord;
        ForEachRepeated(beam, [](int /*word*/) {});
        const Summary& best = *std::ranges::max_element(row, {}, &Summary::maximum);
        const bool isGoodMaximum =
            best.maximum * (problem_.isLogProbs ? problem_.inverseTemperature : 1) < INFINITY;
        if (!isGoodMaximum) problem_.faults.Report(sentence_, Cause::kBeamLogit);
        if (!isGoodMaximum || !isGoodScore || best.maximum == kMinusInfinity)
            return AddRuledOut(beam, kNoWord);

        if (problem_.sawPositive != nullptr && best.maximum > 0) problem_.sawPositive[sentence_] = 1;
        beams_[beam] = {true, problem_.isLogProbs ? Normaliser{} : NormaliserOf(beam, row, best, banned),
                        score, banned, forcedWord};
        if (forcedWord != kNoWord) {
            best_.Offer(ContinueByRules(beam, forcedWord));
            return AddRuledOut(beam, forcedWord);
        }
        if (offered_ != nullptr) AddRepeatedWords(beam);
        for (std::size_t i = 0; i < row.size(); ++i)
            bounds_[boundCount_++] = Continue(beam, static_cast<int>(i * kChunkWords), row[i].maximum, 1);
    }

    // `best` is the chunk of the row with its maximum, which is finite.
    [[nodiscard]] Normaliser NormaliserOf(int beam, std::span<const Summary> row, const Summary& best,
                                          const MaskGroup* banned) const {
        double others = 0;
        for (const Summary& chunk : row) {
            if (&chunk != &best)
                others += chunk.sum * std::exp((chunk.maximum - best.maximum) * problem_.inverseTemperature);
        }
        float restOfBest = best.sum - 1;
        if (math::IsDominated(static_cast<float>(others + best.sum))) {
            const auto firstWord = static_cast<int>((&best - row.data()) * kChunkWords);
            restOfBest = kernels_.sumBelowOne(problem_, ChunkAt(problem_, place_, beam, firstWord),
                                              problem_.normalisesAfterBans ? banned : nullptr, best.maximum);
        }
        return {best.maximum, static_cast<float>(std::log1p(others + restOfBest))};
    }

    // A ban overrides a penalty.
    void AddRepeatedWords(int beam) {
        const MaskGroup* const banned = beams_[beam].banned;
        MaskGroup* const offered = OfferedBy(beam);
        std::fill_n(offered, MaskGroups(problem_.vocabulary), 0);
        ForEachRepeated(beam, [&](int word) {
            if (HasWord(offered, word) || (banned != nullptr && HasWord(banned, word))) return;
            AddWord(offered, word);
            best_.Offer(Continue(beam, word, ValueOf(beam, word), problem_.repetitionPenalty));
        });
    }

    void AddRuledOut(int beam, int exceptWord) {
        for (int word = 0; word < problem_.vocabulary; ++word) {
            if (word != exceptWord && !best_.Offer(RuledOut(beam, word))) return;
        }
    }

    void SearchChunks() {
        const auto loses = [](const Continuation& a, const Continuation& b) { return kBeats(b, a); };
        std::make_heap(bounds_, bounds_ + boundCount_, loses);
        for (; boundCount_ > 0 && kBeats(bounds_[0], best_.Bound()); --boundCount_) {
            SearchChunk(ChunkAt(problem_, place_, bounds_[0].beam, bounds_[0].word));
            best_.Tighten();
            std::pop_heap(bounds_, bounds_ + boundCount_, loses);
        }
    }

    void SearchChunk(const Chunk& chunk) {
        ChunkValues values;
        kernels_.load(problem_, chunk, values);
        const Beam& beam = beams_[chunk.beam];
        if (beam.banned != nullptr) kernels_.hide(beam.banned, chunk, values);
        // Until k continuations are known, the chunk's own k-th best word serves as the bound. A repetition
        // penalty could lower that word's score, and so rules this out.
        float floor = kMinusInfinity;
        if (best_.Bound().score == kMinusInfinity && offered_ == nullptr)
            floor = Continue(chunk.beam, 0, kernels_.floorOfBest(values, chunk.words, problem_.k), 1).score;
        const auto next = [&](int from) {
            const float least = std::max(floor, best_.Bound().score);
            // A ruled-out word loses to every word before it, so past the first k only a finite x can win.
            if (least == kMinusInfinity && chunk.firstWord + from >= problem_.k)
                return kernels_.findScore(values, from, chunk.words, {}, 1, 0,
                                          std::numeric_limits<float>::lowest());
            return kernels_.findScore(values, from, chunk.words, beam.normaliser, problem_.inverseTemperature,
                                      beam.score, least);
        };
        for (int i = next(0); i < chunk.words; i = next(i + 1)) {
            const int word = chunk.firstWord + i;
            if (offered_ == nullptr || !HasWord(OfferedBy(chunk.beam), word))
                best_.Offer(Continue(chunk.beam, word, values.x[i], 1));
        }
    }

    void Write() {
        std::int64_t slot = 0;
        for (const Continuation& item : best_.Sorted()) {
            problem_.scores(sentence_).At<float>(slot) = item.score;
            problem_.parents(sentence_).SetIndex(slot, item.beam);
            problem_.words(sentence_).SetIndex(slot, item.word);
            ++slot;
        }
    }

    [[nodiscard]] int WordOf(std::int64_t entry, Cause ifBad) const {
        if (!IsBadWord(entry, problem_.vocabulary)) return static_cast<int>(entry);
        problem_.faults.Report(sentence_, ifBad);
        return kNoWord;
    }

    // Calls visit(word) for each of the beam's repeated words, and so checks their list.
    template <class Visit>
    void ForEachRepeated(int beam, const Visit& visit) const {
        const WordList list = problem_.repeated.ListOf(sentence_, beam, problem_.beams);
        for (std::int64_t i = 0; i < list.count; ++i) {
            const int word = WordOf(problem_.repeated.Entry(list, i), Cause::kRepeatedWord);
            if (word != kNoWord) visit(word);
        }
    }

    [[nodiscard]] bool IsRepeated(int beam, int word) const {
        bool isFound = false;
        ForEachRepeated(beam, [&](int repeated) { isFound |= repeated == word; });
        return isFound;
    }

    static Continuation RuledOut(int beam, int word) { return {kMinusInfinity, beam, kMinusInfinity, word}; }

    [[nodiscard]] Continuation Continue(int beam, int word, float x, float penalty) const {
        const Beam& known = beams_[beam];
        return {ScoreOf(x, known.normaliser, problem_.inverseTemperature, penalty, known.score), beam, x,
                word};
    }

    [[nodiscard]] float ValueOf(int beam, int word) const {
        ChunkValues values;
        kernels_.load(problem_, {sentence_, place_, beam, word, 1}, values);
        return values.x[0];
    }

    [[nodiscard]] MaskGroup* OfferedBy(int beam) const {
        return offered_ + std::int64_t{beam} * MaskGroups(problem_.vocabulary);
    }

    const Problem& problem_;
    Kernels kernels_ = ChooseKernels();
    Continuation* candidates_;
    Continuation* bounds_;  // one for each chunk that is still to be searched
    Beam* beams_;
    MaskGroup* offered_;  // for each beam, the repeated words that it has offered; null with no penalty
    BanMasks bans_;

    std::int64_t place_ = 0;
    std::int64_t sentence_ = 0;
    std::int64_t boundCount_ = 0;
    TopContinuations best_;
};

}  // namespace kbest::beam::cpu
