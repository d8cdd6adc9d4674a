#include "beam/cpu/sentence_search.h"

#include <kbest/context.h>

#include <cmath>

#include "math/integer.h"

namespace kbest::beam::cpu {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr int kNoWord = -1;

Continuation RuledOut(int beam, int word) { return {kMinusInfinity, beam, kMinusInfinity, word}; }

std::size_t ListedBytes(const Problem& problem) {
    const bool hasLists = problem.banned.data != nullptr || problem.repeated.data != nullptr;
    return hasLists ? static_cast<std::size_t>(problem.beams) * problem.vocabulary / 8 + 1 : 0;
}

float MaximumOf(std::span<const Summary> row) { return std::ranges::max(row, {}, &Summary::maximum).maximum; }

// `maximum` is finite.
Normaliser NormaliserOf(std::span<const Summary> row, float maximum) {
    double sum = 0;
    for (const Summary& chunk : row) sum += chunk.sum * std::exp(chunk.maximum - maximum);
    return {maximum, static_cast<float>(std::log(sum))};
}

}  // namespace

struct SentenceSearch::Layout {
    explicit Layout(const Problem& problem)
        : bounds(BestList::Capacity(problem.k) * sizeof(Continuation)),
          beams(bounds + sizeof(Continuation) * problem.beams * ChunksPerRow(problem)),
          listed(beams + sizeof(Beam) * problem.beams),
          end(listed + ListedBytes(problem)) {}

    std::size_t bounds, beams, listed, end;
};

std::size_t SentenceSearch::ScratchBytes(const Problem& problem) {
    return math::RoundUp(Layout(problem).end, 64);
}

SentenceSearch::SentenceSearch(const Problem& problem, const Kernels& kernels, std::byte* scratch)
    : problem_(problem),
      kernels_(kernels),
      candidates_(reinterpret_cast<Continuation*>(scratch)),
      best_(candidates_, problem.k) {
    const Layout layout(problem);
    bounds_ = reinterpret_cast<Continuation*>(scratch + layout.bounds);
    beams_ = reinterpret_cast<Beam*>(scratch + layout.beams);
    listed_ = layout.end > layout.listed ? reinterpret_cast<std::uint8_t*>(scratch + layout.listed) : nullptr;
}

void SentenceSearch::Run(std::int64_t sentence, const Summary* summaries) {
    sentence_ = sentence;
    boundCount_ = 0;
    best_ = BestList(candidates_, problem_.k);
    std::fill_n(listed_, ListedBytes(problem_), 0);

    const int forcedWord = problem_.forced.data != nullptr ? WordAt(problem_.forced, 0, 0) : kNoWord;
    for (int beam = 0; beam < problem_.beams; ++beam)
        AddBeam(beam, forcedWord, summaries + std::int64_t{beam} * ChunksPerRow(problem_));
    SearchChunks();
    Write();
}

void SentenceSearch::AddBeam(int beam, int forcedWord, const Summary* summaries) {
    const Operand& scores = problem_.beamScores;
    const float score = static_cast<const float*>(scores.data)[scores.Offset(sentence_, beam)];
    const bool isFinished = IsFinished(problem_, sentence_, beam);
    const std::span row(summaries, ChunksPerRow(problem_));
    const float maximum = isFinished ? 0 : MaximumOf(row);

    const bool isBad = !(score < kInfinity) || maximum == kInfinity;
    if (isBad) fault_ = kFaultScore;
    if (isBad || maximum == kMinusInfinity) return AddRuledOut(beam, kNoWord);
    if (isFinished) {
        best_.Offer({score, beam, 0, problem_.padWord});
        return AddRuledOut(beam, problem_.padWord);
    }

    beams_[beam] = {problem_.isLogProbs ? Normaliser{} : NormaliserOf(row, maximum), score};
    if (forcedWord != kNoWord) {
        const float penalty = IsRepeated(beam, forcedWord) ? problem_.repetitionPenalty : 1;
        best_.Offer(Continue(beam, forcedWord, ValueOf(beam, forcedWord), penalty));
        return AddRuledOut(beam, forcedWord);
    }
    AddListedWords(beam);
    for (std::size_t i = 0; i < row.size(); ++i)
        bounds_[boundCount_++] = Continue(beam, static_cast<int>(i * kChunkWords), row[i].maximum, 1);
}

// Bans come first, since they override a penalty.
void SentenceSearch::AddListedWords(int beam) {
    for (std::int64_t i = 0; i < problem_.banned.items; ++i) {
        const int word = WordAt(problem_.banned, beam, i);
        if (word != kNoWord && MarkListed(beam, word)) best_.Offer(RuledOut(beam, word));
    }
    for (std::int64_t i = 0; i < problem_.repeated.items; ++i) {
        const int word = WordAt(problem_.repeated, beam, i);
        if (word != kNoWord && MarkListed(beam, word))
            best_.Offer(Continue(beam, word, ValueOf(beam, word), problem_.repetitionPenalty));
    }
}

void SentenceSearch::AddRuledOut(int beam, int exceptWord) {
    for (int word = 0; word < problem_.vocabulary; ++word) {
        if (word != exceptWord && !best_.Offer(RuledOut(beam, word))) return;
    }
}

void SentenceSearch::SearchChunks() {
    const auto loses = [](const Continuation& a, const Continuation& b) { return kBeats(b, a); };
    std::make_heap(bounds_, bounds_ + boundCount_, loses);
    for (; boundCount_ > 0 && kBeats(bounds_[0], best_.Bound()); --boundCount_) {
        SearchChunk(ChunkAt(problem_, sentence_, bounds_[0].beam, bounds_[0].word));
        best_.Tighten();
        std::pop_heap(bounds_, bounds_ + boundCount_, loses);
    }
}

void SentenceSearch::SearchChunk(const Chunk& chunk) {
    ChunkValues values;
    kernels_.load(problem_, chunk, values);
    const Beam& beam = beams_[chunk.beam];
    // With no bound yet, the chunk gives one of its own, unless a list may have taken its best words.
    float floor = kMinusInfinity;
    if (best_.Bound().score == kMinusInfinity && listed_ == nullptr)
        floor =
            ScoreOf(kernels_.floorOfBest(values, chunk.words, problem_.k), beam.normaliser, 1, beam.score);
    const auto next = [&](int from) {
        const float least = std::max(floor, best_.Bound().score);
        return kernels_.findScore(values, from, chunk.words, beam.normaliser, beam.score, least);
    };
    for (int i = next(0); i < chunk.words; i = next(i + 1)) {
        const int word = chunk.firstWord + i;
        if (!IsListed(chunk.beam, word)) best_.Offer(Continue(chunk.beam, word, values.x[i], 1));
    }
}

void SentenceSearch::Write() {
    std::int64_t slot = 0;
    for (const Continuation& item : best_.Sorted()) {
        static_cast<float*>(problem_.scores.data)[problem_.scores.Offset(sentence_, 0, slot)] = item.score;
        problem_.parents.SetInteger(problem_.parents.Offset(sentence_, 0, slot), item.beam);
        problem_.words.SetInteger(problem_.words.Offset(sentence_, 0, slot), item.word);
        ++slot;
    }
}

int SentenceSearch::WordAt(const Operand& list, int beam, std::int64_t item) {
    const std::int64_t word = list.Integer(list.Offset(sentence_, beam, item));
    if (word >= kNoWord && word < problem_.vocabulary) return static_cast<int>(word);
    fault_ = kFaultIndex;
    return kNoWord;
}

bool SentenceSearch::IsRepeated(int beam, int word) {
    for (std::int64_t i = 0; i < problem_.repeated.items; ++i) {
        if (WordAt(problem_.repeated, beam, i) == word) return true;
    }
    return false;
}

Continuation SentenceSearch::Continue(int beam, int word, float x, float penalty) const {
    return {ScoreOf(x, beams_[beam].normaliser, penalty, beams_[beam].score), beam, x, word};
}

float SentenceSearch::ValueOf(int beam, int word) const {
    ChunkValues values;
    kernels_.load(problem_, {sentence_, beam, word, 1}, values);
    return values.x[0];
}

bool SentenceSearch::IsListed(int beam, int word) const {
    const int bit = beam * problem_.vocabulary + word;
    return listed_ != nullptr && (listed_[bit / 8] >> bit % 8 & 1) != 0;
}

// Returns whether it is new.
bool SentenceSearch::MarkListed(int beam, int word) {
    if (IsListed(beam, word)) return false;
    const int bit = beam * problem_.vocabulary + word;
    listed_[bit / 8] |= 1 << bit % 8;
    return true;
}

}  // namespace kbest::beam::cpu
