// Runs a BeamSearch on a made-up model, and compares it with the plain searches.
#pragma once

#include <kbest/tensor_init.h>

#include <set>
#include <string>
#include <utility>

#include "support/errors.h"
#include "support/numbers.h"
#include "support/search_reference.h"

namespace kbest::test::searching {

using Results = std::vector<std::vector<Hypothesis>>;

// A decoder's loop. It knows each beam's words only from what the search hands out, and gives dead beams NaN.
class Decoder {
public:
    Decoder(Case c, int devID)
        : search(c.sentences, c.vocabulary, devID, c.options, c.batch),
          logits(MakeTensor({c.sentences, c.options.beams, c.vocabulary}, X_FLOAT, devID, c.options.context)),
          case_(std::move(c)),
          beams_(case_.sentences * case_.options.beams) {
        const Shape rows{case_.sentences, case_.options.beams};
        const Context& context = case_.options.context;
        if (case_.allows)
            allowed = MakeTensor({rows.ElementCount(), (case_.vocabulary + 31) / 32}, X_INT, devID, context);
        if (case_.addition) additions = MakeTensor(rows, X_FLOAT, devID, context);
        if (case_.ends) ended = MakeTensor({rows.ElementCount()}, X_BOOL, devID, context);
    }

    void Reset(const BeamSearchBatch& batch) {
        search.Reset(batch);
        beams_.assign(beams_.size(), {});
    }

    void Step() {
        const std::vector<float> scores = search.Scores().ToVector<float>();
        std::vector<float> host;
        for (std::size_t row = 0; row < beams_.size(); ++row) {
            const std::vector<float> next = scores[row] == -kInf ? std::vector<float>(case_.vocabulary, kNan)
                                                                 : case_.model(SentenceOf(row), beams_[row]);
            host.insert(host.end(), next.begin(), next.end());
        }
        logits.SetData(host.data(), logits.unitNum);
        FillCallersPart();
        step();
        FollowParents();
    }

    Results Run() {
        for (int steps = 0; steps < case_.options.maxLength && !search.IsDone(); ++steps) Step();
        EXPECT_TRUE(search.IsDone());
        return search.Results();
    }

    BeamSearch search;
    XTensor logits;
    XTensor allowed, additions, ended;  // those for which the case has a function
    std::function<void()> step = [this] {
        const auto optional = [](const XTensor& tensor) { return tensor.order >= 0 ? &tensor : nullptr; };
        search.Step(
            logits,
            {.allowedWords = optional(allowed), .additions = optional(additions), .ended = optional(ended)});
    };

    // Each row's words so far.
    [[nodiscard]] const std::vector<Words>& Beams() const { return beams_; }

private:
    [[nodiscard]] int SentenceOf(std::size_t row) const {
        return static_cast<int>(row / case_.options.beams);
    }

    void FillCallersPart() {
        std::vector<std::uint32_t> masks(allowed.unitNum);
        Numbers gains;
        Numbers flags;
        for (std::size_t row = 0; row < beams_.size(); ++row) {
            for (int word = 0; case_.allows && word < case_.vocabulary; ++word) {
                if (case_.allows(beams_[row], word))
                    masks[row * allowed.GetDim(1) + word / 32] |= 1U << word % 32;
            }
            if (case_.addition) gains.push_back(case_.addition(beams_[row]));
            if (case_.ends) flags.push_back(case_.ends(beams_[row]) ? 1 : 0);
        }
        if (case_.allows) allowed.SetData(static_cast<const void*>(masks.data()), allowed.unitNum);
        if (case_.addition) Fill(additions, gains);
        if (case_.ends) Fill(ended, flags);
    }

    void FollowParents() {
        const Words words = IntegersOf(search.Words());
        const Words parents = IntegersOf(search.Parents());
        const Words rows = IntegersOf(search.ParentRows());
        std::vector<Words> next;
        for (std::size_t row = 0; row < beams_.size(); ++row) {
            ASSERT_TRUE(words[row] >= 0 && words[row] < case_.vocabulary) << words[row];
            ASSERT_TRUE(parents[row] >= 0 && parents[row] < case_.options.beams) << parents[row];
            ASSERT_EQ(rows[row], SentenceOf(row) * case_.options.beams + parents[row]);
            next.push_back(beams_[rows[row]]);
            next.back().push_back(words[row]);
        }
        beams_ = next;
    }

    Case case_;
    std::vector<Words> beams_;
};

// Rank by rank the scores are the expected ones, and each is the true score of different words. That holds
// whichever way rounding orders two that nearly tie.
inline void ExpectMatches(const Case& c, int sentence, const std::vector<Hypothesis>& found,
                          const std::vector<Path>& expected) {
    const Reference reference(c, sentence);
    const auto near = [](double value) { return 2e-5 * (1 + std::abs(value)); };
    ASSERT_EQ(found.size(), expected.size()) << "sentence " << sentence;
    std::set<Words> distinct;
    for (std::size_t rank = 0; rank < found.size(); ++rank) {
        SCOPED_TRACE(MakeMessage("sentence ", sentence, ", rank ", rank));
        const Hypothesis& hypothesis = found[rank];
        ASSERT_EQ(hypothesis.wordScores.size(), hypothesis.words.size());
        Words words;
        double logProb = 0;
        for (const std::int64_t word : hypothesis.words) {
            ASSERT_TRUE(words.empty() || !(reference.IsComplete(words) || reference.IsEnded(words)));
            const double wordScore = reference.WordScores(words).at(word);
            ASSERT_GT(wordScore, kNever);
            logProb += wordScore;
            EXPECT_NEAR(hypothesis.wordScores[words.size()], wordScore, near(logProb));
            words.push_back(word);
        }
        ASSERT_TRUE(!words.empty() && (reference.IsComplete(words) || reference.IsEnded(words)));
        ASSERT_TRUE(reference.HoldsEveryTerm(words));
        EXPECT_TRUE(distinct.insert(words).second);
        EXPECT_EQ(hypothesis.hasEndWord, Has(c.options.endWords, words.back()));
        EXPECT_NEAR(hypothesis.logProb, logProb, near(logProb));
        EXPECT_NEAR(hypothesis.score, reference.Score(logProb, words.size()), near(expected[rank].score));
        EXPECT_NEAR(hypothesis.score, expected[rank].score, near(expected[rank].score));
    }
}

// Returns how many sentences it compared: not those in which rounding could change what a beam keeps.
inline int ExpectMatchesPlainBeam(const Case& c, const Results& results) {
    int compared = 0;
    for (int sentence = 0; sentence < c.sentences; ++sentence) {
        double margin = 1;
        const std::vector<Path> expected = Reference(c, sentence).Beam(margin);
        if (margin < 1e-4) continue;
        ExpectMatches(c, sentence, results.at(sentence), expected);
        ++compared;
    }
    return compared;
}

inline void ExpectSame(const std::vector<Hypothesis>& a, const std::vector<Hypothesis>& b) {
    ASSERT_EQ(a.size(), b.size());
    for (std::size_t rank = 0; rank < a.size(); ++rank) {
        EXPECT_EQ(a[rank].words, b[rank].words);
        EXPECT_EQ(a[rank].wordScores, b[rank].wordScores);
        EXPECT_EQ(a[rank].score, b[rank].score);
    }
}

inline void ExpectSame(const Results& a, const Results& b) {
    ASSERT_EQ(a.size(), b.size());
    for (std::size_t sentence = 0; sentence < a.size(); ++sentence) ExpectSame(a[sentence], b[sentence]);
}

// Each step has these probabilities whatever came before, and the last ones go on for ever.
inline Model ByStep(const std::vector<std::vector<float>>& probabilities) {
    return [=](int /*sentence*/, const Words& words) {
        std::vector<float> logits = probabilities[std::min(words.size(), probabilities.size() - 1)];
        for (float& value : logits) value = std::log(value);
        return logits;
    };
}

// Keeps every kind of state.
inline Case BusyCase(int sentences) {
    return {sentences,
            11,
            RandomModel(11, 99),
            {.beams = 3,
             .nBest = 2,
             .maxLength = 12,
             .minLength = 4,
             .endWords = {0},
             .padWord = 5,
             .lengthPenalty = LengthPenalty::Gnmt,
             .repetitionPenalty = 1.2F,
             .noRepeatNgramSize = 2,
             .maxPromptLength = 2}};
}

inline void ExpectRejected(const std::function<void()>& call, const std::string& message) {
    ExpectInvalid(call, "BeamSearch: " + message);
}

}  // namespace kbest::test::searching
