// A BeamStep call as host arrays, and its check against a double-precision reference.
#pragma once

#include <bit>
#include <cmath>
#include <span>
#include <tuple>

#include "support/logits.h"

namespace kbest::test::logits {

// One list for all (no row axes), for each sentence (1) or for each beam (2). Empty means absent.
template <class T>
struct Lists {
    int rowAxes = 0;
    std::vector<T> items;
    TENSOR_DATA_TYPE type = std::is_integral_v<T> ? X_INT : X_FLOAT;
};

struct BeamOutput {
    std::vector<float> scores;
    std::vector<std::int64_t> parents;
    std::vector<std::int64_t> words;

    static BeamOutput Of(const BeamStepResult& result) {
        return {result.scores.ToVector<float>(), IntegersOf(result.parents), IntegersOf(result.words)};
    }
    [[nodiscard]] BeamOutput Part(std::int64_t first, std::int64_t count) const {
        const auto part = [&](const auto& all) {
            return std::vector(all.begin() + first, all.begin() + first + count);
        };
        return {part(scores), part(parents), part(words)};
    }
    bool operator==(const BeamOutput&) const = default;
};

struct BeamCase {
    BeamCase(int mySentences, int myBeams, int myWords, Kind kind = Kind::Bell,
             TENSOR_DATA_TYPE myType = X_FLOAT, std::uint64_t seed = 1)
        : sentences(mySentences), beams(myBeams), words(myWords), type(myType), random(seed) {
        logits = MakeLogits(Rows(2), words, kind, random);
        RoundTo(type, logits);
        for (int row = 0; row < Rows(2); ++row)
            beamScores.push_back(kind == Kind::Equal ? -2 : random.Bell() - 4);
    }

    [[nodiscard]] int Rows(int rowAxes) const {
        return rowAxes == 0 ? 1 : sentences * (rowAxes == 2 ? beams : 1);
    }
    [[nodiscard]] std::int64_t Row(int sentence, int beam, int rowAxes = 2) const {
        return rowAxes == 0 ? 0 : rowAxes == 1 ? sentence : sentence * beams + beam;
    }
    float& Logit(int sentence, int beam, int word) { return logits[Row(sentence, beam) * words + word]; }

    template <class T>
    [[nodiscard]] std::span<const T> ListOf(const Lists<T>& lists, int sentence, int beam) const {
        const std::size_t length = lists.items.size() / Rows(lists.rowAxes);
        return std::span(lists.items).subspan(Row(sentence, beam, lists.rowAxes) * length, length);
    }

    int sentences, beams, words;
    TENSOR_DATA_TYPE type;
    Random random;
    std::vector<float> logits;
    std::vector<float> beamScores;
    Lists<float> bias;
    Lists<std::int64_t> banned, repeated, allowed;
    Lists<std::int64_t> forced{1, {}}, finished{2, {}};
    BeamStepOptions numbers;  // all but its tensors count
};

// A case on a device. Its tensors may be replaced by views with the same elements.
struct BeamTensors {
    BeamTensors(const BeamCase& c, int devID) : numbers(c.numbers) {
        logits = TensorOf({c.sentences, c.beams, c.words}, c.logits, devID, c.type);
        beamScores = TensorOf({c.sentences, c.beams}, c.beamScores, devID);
        const auto upload = [&](const auto& lists, bool hasItems) {
            if (lists.items.empty()) return XTensor();
            std::vector<std::int64_t> sizes = {c.sentences, c.beams};
            sizes.resize(lists.rowAxes);
            if (hasItems) sizes.push_back(std::ssize(lists.items) / c.Rows(lists.rowAxes));
            return TensorOf(sizes, lists.items, devID, lists.type);
        };
        bias = upload(c.bias, true);
        banned = upload(c.banned, true);
        repeated = upload(c.repeated, true);
        allowed = upload(c.allowed, true);
        forced = upload(c.forced, false);
        finished = upload(c.finished, false);
    }

    [[nodiscard]] BeamStepOptions Options(const Context& context = {}) const {
        const auto optional = [](const XTensor& tensor) { return tensor.order >= 0 ? &tensor : nullptr; };
        BeamStepOptions options = numbers;
        options.logitBias = optional(bias);
        options.bannedWords = optional(banned);
        options.repeatedWords = optional(repeated);
        options.allowedWords = optional(allowed);
        options.forcedWords = optional(forced);
        options.finished = optional(finished);
        options.context = context;
        return options;
    }
    [[nodiscard]] BeamOutput Run(std::int64_t k, const std::optional<Fault>& expected = {}) const {
        const auto make = [&](TENSOR_DATA_TYPE type) {
            return MakeTensor({logits.GetDim(0), k}, type, logits.devID);
        };
        BeamStepResult out{make(X_FLOAT), make(numbers.indexType), make(numbers.indexType)};
        const auto call = [&] {
            BeamStep(logits, beamScores, out.scores, out.parents, out.words, k, Options());
        };
        EXPECT_EQ(FaultOf(logits.devID, call), expected);
        return BeamOutput::Of(out);
    }

    XTensor logits, beamScores, bias, banned, repeated, allowed, forced, finished;
    BeamStepOptions numbers;
};

// Every continuation of a case. Scores may be off by their rounding, and nothing else may.
class BeamReference {
public:
    explicit BeamReference(const BeamCase& c) : case_(c), items_(c.logits.size()) {
        for (int sentence = 0; sentence < c.sentences; ++sentence) {
            for (int beam = 0; beam < c.beams; ++beam) ScoreBeam(sentence, beam);
        }
    }

    [[nodiscard]] testing::AssertionResult Accepts(const BeamOutput& output, std::int64_t k) const {
        if (std::ssize(output.scores) != case_.sentences * k)
            return testing::AssertionFailure() << "wrong size";
        for (int sentence = 0; sentence < case_.sentences; ++sentence) {
            const std::string fault = MistakeIn(sentence, output.Part(sentence * k, k));
            if (fault.empty()) continue;
            return testing::AssertionFailure()
                   << DataTypeName(case_.type) << " [" << case_.sentences << ", " << case_.beams << ", "
                   << case_.words << "], k " << k << ", sentence " << sentence << ": " << fault;
        }
        return testing::AssertionSuccess();
    }

private:
    struct Item {
        double score = -kInf;
        float slack = 0;  // 0 where the score is exact
        float x = -kInf;
        bool isRepeated = false;
    };

    [[nodiscard]] std::vector<float> ValuesOf(int sentence, int beam) const {
        const auto bias = case_.ListOf(case_.bias, sentence, beam);
        std::vector<float> x(case_.words);
        for (int word = 0; word < case_.words; ++word) {
            const float logit = case_.logits[case_.Row(sentence, beam) * case_.words + word];
            x[word] = logit + (bias.empty() ? 0 : bias[word]);
        }
        return x;
    }

    void ScoreBeam(int sentence, int beam) {
        const std::span row(&items_[case_.Row(sentence, beam) * case_.words], case_.words);
        const float beamScore = case_.beamScores[case_.Row(sentence, beam)];
        if (!(beamScore < kInf)) return;
        if (!case_.finished.items.empty() && case_.ListOf(case_.finished, sentence, beam)[0] != 0) {
            row[case_.numbers.padWord] = {.score = beamScore, .x = 0};
            return;
        }
        const std::vector<float> x = ValuesOf(sentence, beam);
        if (!std::ranges::all_of(x, [](float value) { return value < kInf; })) return;

        const auto isWord = [&](std::int64_t word) { return word >= 0 && word < case_.words; };
        for (const std::int64_t word : case_.ListOf(case_.repeated, sentence, beam)) {
            if (isWord(word)) row[word].isRepeated = true;
        }
        ScoreWords(x, beamScore, row);
        const auto forced = case_.ListOf(case_.forced, sentence, beam);
        if (!forced.empty() && isWord(forced[0])) {
            const Item kept = row[forced[0]];
            std::ranges::fill(row, Item{});
            row[forced[0]] = kept;
            return;
        }
        for (const std::int64_t word : case_.ListOf(case_.banned, sentence, beam)) {
            if (isWord(word)) row[word] = {};
        }
        const auto mask = case_.ListOf(case_.allowed, sentence, beam);
        for (int word = 0; !mask.empty() && word < case_.words; ++word) {
            if ((mask[word / 32] >> word % 32 & 1) == 0) row[word] = {};
        }
    }

    void ScoreWords(const std::vector<float>& x, float beamScore, std::span<Item> row) const {
        const double maximum = std::ranges::max(x);
        if (maximum == -kInf) return;
        const float scale = 1 / case_.numbers.temperature;
        double sum = 0;
        for (const float value : x) sum += std::exp((value - maximum) * scale);
        const double logSum = std::log(sum);
        for (std::size_t word = 0; word < x.size(); ++word) {
            Item& item = row[word];
            const double penalty = item.isRepeated ? case_.numbers.repetitionPenalty : 1;
            item.x = x[word];
            if (case_.numbers.isLogProbs) {
                item.score = beamScore + static_cast<float>(x[word] * scale * penalty);
                continue;
            }
            const double logProb = ((x[word] - maximum) * scale - logSum) * penalty;
            item.score = beamScore + logProb;
            if (item.score > -kInf) item.slack = 5e-6 * penalty + 3e-7 * (std::abs(beamScore) - logProb);
        }
    }

    // Lower is better.
    using Rank = std::tuple<double, std::int64_t, float, std::int64_t>;

    [[nodiscard]] std::string MistakeIn(int sentence, const BeamOutput& output) const {
        const Item* const items = &items_[case_.Row(sentence, 0) * case_.words];
        std::vector<bool> isTaken(case_.beams * case_.words);
        // The last taken of each beam's plain words, and of its repeated ones. Among those, x decides
        // exactly.
        std::vector<std::pair<float, std::int64_t>> lastOfKind(2 * case_.beams, {-kInf, 0});
        Rank last{-kInf, 0, 0, 0};
        for (std::size_t slot = 0; slot < output.scores.size(); ++slot) {
            const auto [score, beam, word] =
                std::tie(output.scores[slot], output.parents[slot], output.words[slot]);
            const auto fault = [&](const auto&... parts) {
                return MakeMessage("slot ", slot, " (score ", output.scores[slot], ", beam ",
                                   output.parents[slot], ", word ", output.words[slot], ") ", parts...);
            };
            if (beam < 0 || beam >= case_.beams || word < 0 || word >= case_.words)
                return fault("is out of range");
            const Item& item = items[beam * case_.words + word];
            if (score != item.score && !(std::abs(score - item.score) <= item.slack))
                return fault("should score ", item.score);
            const Rank rank{-score, beam, -item.x, word};
            if (!(last < rank)) return fault("does not rank below the slot before");
            last = rank;
            isTaken[beam * case_.words + word] = true;
            lastOfKind[2 * beam + item.isRepeated] = {-item.x, word};
        }
        for (int beam = 0; beam < case_.beams; ++beam) {
            for (int word = 0; word < case_.words; ++word) {
                const Item& item = items[beam * case_.words + word];
                if (isTaken[beam * case_.words + word]) continue;
                if (Rank{item.slack - item.score, beam, -item.x, word} < last ||
                    std::pair<float, std::int64_t>{-item.x, word} < lastOfKind[2 * beam + item.isRepeated])
                    return MakeMessage("beam ", beam, ", word ", word, " with score ", item.score,
                                       " is missing");
            }
        }
        return "";
    }

    const BeamCase& case_;
    std::vector<Item> items_;
};

}  // namespace kbest::test::logits
