#include "transformer/loop/packed.h"

#include <kbest/softmax.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/for_each.h"
#include "decode/beam_search/options/setup.h"
#include "embed/stage.h"
#include "transformer/forward/forward.h"
#include "transformer/loop/device_tasks.h"
#include "transformer/model/spec.h"

namespace kbest::transformer {
namespace {

// Builds the Rows of one pass on the host.
class Packer {
public:
    Packer(const Weights& model, bool isEncoder)
        : stack_(isEncoder ? model.spec.encoder : model.spec.decoder),
          rowBytes_(PackedRowBytes(model, stack_.selfAttention)),
          isEncoder_(isEncoder) {}

    [[nodiscard]] std::int64_t Count() const { return std::ssize(tokens_); }

    void Reserve(std::size_t rows) {
        tokens_.reserve(rows);
        positions_.reserve(rows);
        packedSpans_.reserve(rows);
    }

    void Add(std::span<const std::int64_t> words, const Sentence& sentence) {
        const auto length = static_cast<int>(words.size());
        const std::uintptr_t start = Count() * rowBytes_;
        for (int i = 0, placed = 0; i < length; ++i) {
            tokens_.push_back(static_cast<int>(words[i]));
            positions_.push_back(words[i] == stack_.unplacedToken ? embed::kNoPosition : placed++);
            packedSpans_.push_back({.start = start, .count = isEncoder_ ? length : i + 1, .position = i});
            if (isEncoder_) continue;
            if (sentence.sources != nullptr) sourceSpans_.push_back(sentence.source);
            if (sentence.cache) cacheSpans_.emplace_back(sentence.cache->FirstBeam()).position = i;
        }
        longest_ = std::max(longest_, length);
        longestSource_ = std::max(longestSource_, sentence.source.count);
    }

    Rows Upload(const Site& site, Round& round) const {
        return {.count = Count(),
                .tokens = round.Upload(site, tokens_),
                .positions = round.Upload(site, positions_),
                .packedSpans = round.Upload(site, packedSpans_),
                .cacheSpans = round.Upload(site, cacheSpans_),
                .sourceSpans = round.Upload(site, sourceSpans_),
                .longestTarget = longest_,
                .longestSource = longestSource_};
    }

private:
    const StackSpec& stack_;
    std::int64_t rowBytes_;
    bool isEncoder_;
    std::vector<int> tokens_, positions_;
    std::vector<attention::Span> packedSpans_, cacheSpans_, sourceSpans_;
    int longest_ = 0;
    int longestSource_ = 0;
};

// Writes the log-probability of each row's next word to `scores`.
void ScoreRows(core::Stages& stages, const Site& site, const Hidden& hidden, const int* nextWords,
               float* scores) {
    const core::Table logits = RunOutput(stages, site.model, site.model.output, hidden, X_FLOAT);
    if (!stages.IsRunning()) return;
    LogSoftmaxMe(core::TensorOf(logits, site.devID), -1, {.context = site.context});
    core::ForEach(stages, logits.Slice(0, 1), PickScore{logits, nextWords, scores});
}

void RunOwnEncoder(const Site& site, Round& round, Sentences sentences, void* keysAndValues) {
    Packer packer(site.model, true);
    packer.Reserve(
        std::transform_reduce(sentences.begin(), sentences.end(), std::size_t{0}, std::plus(),
                              [](const auto& sentence) { return sentence->request->source.size(); }));
    for (const auto& sentence : sentences) packer.Add(sentence->request->source, *sentence);
    const Rows rows = packer.Upload(site, round);
    site.Run([&](core::Stages& stages) {
        ProjectSources(stages, site.model, RunEncoder(stages, site.model, rows), keysAndValues);
    });
}

void ReadEncodedSources(const Site& site, Round& round, Sentences sentences, void* keysAndValues) {
    std::vector<core::Row> rows;
    for (const auto& sentence : sentences) {
        const core::Table encoded = core::TableOf(*sentence->request->encodedSource, 1);
        for (std::int64_t token = 0; token < encoded.outer; ++token) rows.push_back(encoded(token));
    }
    const core::Row* const onDevice = round.Upload(site, rows);
    site.Run([&](core::Stages& stages) {
        const core::Table packed =
            stages.NewTable({.outer = std::ssize(rows)}, site.model.spec.width, site.model.ActivationType());
        core::ForEach(stages, packed, PackRows{onDevice, packed});
        ProjectSources(stages, site.model, {packed}, keysAndValues);
    });
}

void EncodeTogether(const Site& site, Round& round, Sentences sentences, std::size_t& usedBytes) {
    std::vector<std::shared_ptr<Sentence>> distinct;
    std::vector<std::int64_t> ends;
    std::int64_t tokens = 0;
    for (const auto& sentence : sentences) {
        // The draws of one request share their source.
        if (distinct.empty() || sentence->request != distinct.back()->request) {
            distinct.push_back(sentence);
            tokens += SourceLength(*sentence->request);
        }
        ends.push_back(tokens);
    }
    const auto sources = std::make_shared<SourceCache>(site.model, tokens, site.context, usedBytes);
    for (std::size_t i = 0; i < sentences.size(); ++i) {
        const std::int64_t length = SourceLength(*sentences[i]->request);
        sentences[i]->sources = sources;
        sentences[i]->source = sources->SpanOf(ends[i] - length, length);
    }
    const auto fill = site.model.spec.encoder.layers > 0 ? RunOwnEncoder : ReadEncodedSources;
    fill(site, round, distinct, sources->Data());
}

}  // namespace

std::int64_t PassTokensOf(const Request& request) {
    return std::max(SourceLength(request), std::ssize(UnpaddedPrompt(request)) + std::ssize(request.target));
}

void EncodeSources(const Site& site, Round& round, Sentences sentences, std::size_t& usedBytes) {
    if (!HasSource(site.model.spec)) return;
    if (site.devID >= 0) return EncodeTogether(site, round, sentences, usedBytes);
    // On the CPU, short passes keep their rows in the caches, and free their sources sooner.
    constexpr std::int64_t kThreadTokens = 288;
    while (!sentences.empty()) {
        std::size_t count = 1;
        for (std::int64_t tokens = SourceLength(*sentences[0]->request); count < sentences.size(); ++count) {
            if (sentences[count]->request == sentences[count - 1]->request) continue;
            tokens += SourceLength(*sentences[count]->request);
            if (tokens > kThreadTokens * core::CpuThreads()) break;
        }
        EncodeTogether(site, round, sentences.first(count), usedBytes);
        sentences = sentences.subspan(count);
    }
}

void ReadPrompts(const Site& site, Round& round, Sentences sentences, int beams) {
    Packer packer(site.model, false);
    for (const auto& sentence : sentences) {
        const auto prompt = UnpaddedPrompt(*sentence->request);
        packer.Add(prompt.first(prompt.size() - 1), *sentence);
    }
    if (packer.Count() == 0) return;
    Rows rows = packer.Upload(site, round);
    rows.beams = beams;
    site.Run([&](core::Stages& stages) { RunDecoder(stages, site.model, rows); });
}

void ScoreTargets(const Site& site, Round& round, Sentences sentences, std::int64_t rowsAtOnce) {
    Packer packer(site.model, false);
    std::vector<int> nextWords;
    std::vector<std::int64_t> firstScores;
    for (const auto& sentence : sentences) {
        const Request& request = *sentence->request;
        const auto prompt = UnpaddedPrompt(request);
        Phrase words(prompt.begin(), prompt.end());
        words.insert(words.end(), request.target.begin(), request.target.end());
        firstScores.push_back(packer.Count() + std::ssize(prompt) - 1);
        packer.Add({words.data(), words.size() - 1}, *sentence);
        nextWords.insert(nextWords.end(), words.begin() + 1, words.end());
    }
    const Rows rows = packer.Upload(site, round);
    const int* const words = round.Upload(site, nextWords);
    auto* const scores = round.NewHostArray<float>(site, rows.count);
    site.Run([&](core::Stages& stages) {
        const Hidden all = RunDecoder(stages, site.model, rows);
        for (std::int64_t first = 0; first < rows.count; first += rowsAtOnce) {
            Hidden some = all;
            some.rows.data = all.rows(first).Bytes(0);
            some.rows.outer = std::min(rowsAtOnce, rows.count - first);
            stages.Briefly([&] { ScoreRows(stages, site, some, words + first, scores + first); });
        }
    });
    for (std::size_t i = 0; i < sentences.size(); ++i) {
        sentences[i]->wordScores = scores + firstScores[i];
        round.scored.push_back(sentences[i]);
    }
}

void FinishScoring(const Sentence& sentence) {
    Task& task = *sentence.task;
    const SearchSettings& settings = *task.settings;
    const Phrase& target = task.request.target;
    Hypothesis scored{.words = target,
                      .wordScores = {sentence.wordScores, sentence.wordScores + target.size()}};
    for (const float score : scored.wordScores) scored.logProb += score;
    if (std::isnan(scored.logProb)) return task.End({.hypotheses = {}, .fault = kFaultScore});
    scored.score = scored.logProb /
                   static_cast<float>(search::LengthDivisor(settings.lengthPenalty, settings.lengthExponent,
                                                            static_cast<double>(target.size())));
    scored.hasEndWord = std::ranges::find(settings.endWords, target.back()) != settings.endWords.end();
    task.FinishDraw(0, {scored});
}

}  // namespace kbest::transformer
