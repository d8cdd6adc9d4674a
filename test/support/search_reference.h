// A made-up model, and two plain searches over it in double precision: one exhaustive, one with a beam.
#pragma once

#include <kbest/beam_search.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <set>
#include <tuple>
#include <vector>

namespace kbest::test::searching {

using Words = std::vector<std::int64_t>;
// The logits that follow a sentence's words so far.
using Model = std::function<std::vector<float>(int sentence, const Words& words)>;

inline constexpr double kNever = -std::numeric_limits<double>::infinity();

inline bool Has(const Words& list, std::int64_t word) { return std::ranges::find(list, word) != list.end(); }

inline double LogSumExp(const std::vector<double>& x) {
    double sum = 0;
    for (const double value : x) sum += std::exp(value);
    return std::log(sum);
}

// Every word so far changes every logit, so a beam that is given the wrong parent goes astray.
inline Model RandomModel(int vocabulary, std::uint64_t seed, bool givesLogProbs = false) {
    return [=](int sentence, const Words& words) {
        std::uint64_t state = seed;
        const auto mix = [&state](std::int64_t value) {
            state = (state + static_cast<std::uint64_t>(value) + 1) * 0x9E3779B97F4A7C15U;
            state = (state ^ (state >> 29)) * 0xBF58476D1CE4E5B9U;
            return state ^= state >> 32;
        };
        mix(sentence);
        for (const std::int64_t word : words) mix(word);
        std::vector<double> x(vocabulary);
        for (double& logit : x) logit = 5 * std::ldexp(static_cast<double>(mix(-1) >> 40), -24);
        const double offset = givesLogProbs ? LogSumExp(x) : 0;
        for (double& logit : x) logit -= offset;
        return std::vector<float>(x.begin(), x.end());
    };
}

struct Case {
    int sentences = 1;
    int vocabulary = 1;
    Model model = {};
    BeamSearchOptions options = {};
    BeamSearchBatch batch = {};

    // What the caller brings to a step, from a beam's words so far. Each may be absent.
    std::function<bool(const Words&, int word)> allows = {};
    std::function<float(const Words&)> addition = {};
    std::function<bool(const Words&)> ends = {};
};

struct Path {
    Words words;
    double logProb = 0;
    double score = 0;
};

// One sentence of a case.
class Reference {
public:
    Reference(const Case& c, int sentence)
        : case_(c),
          options_(c.options),
          sentence_(sentence),
          maxLength_(c.batch.maxLengths.empty() ? c.options.maxLength : c.batch.maxLengths[sentence]) {}

    // What each word would add after `words`, under every option.
    [[nodiscard]] std::vector<double> WordScores(const Words& words) const {
        std::vector<double> scores = ModelScores(words);
        Words seen = case_.batch.prompts.empty() ? Words{} : case_.batch.prompts[sentence_];
        seen.insert(seen.end(), words.begin(), words.end());
        const std::int64_t forced = ForcedWord(words);
        const std::int64_t ownLeast = case_.batch.minLengths.empty() ? -1 : case_.batch.minLengths[sentence_];
        const std::int64_t least = ownLeast >= 0 ? ownLeast : options_.minLength;
        for (int word = 0; word < case_.vocabulary; ++word) {
            if (Has(seen, word)) scores[word] *= options_.repetitionPenalty;
            const bool isEarly = Has(options_.endWords, word) && std::ssize(words) + 1 < least;
            const bool isBanned =
                isEarly || IsBanned(seen, word) || (case_.allows && !case_.allows(words, word));
            if (forced >= 0 ? word != forced : isBanned) scores[word] = kNever;
            if (word == forced && !options_.scoreForcedWords) scores[word] = 0;
            scores[word] += options_.wordReward + (case_.addition ? case_.addition(words) : 0);
        }
        return scores;
    }

    [[nodiscard]] double Score(double logProb, std::size_t length) const {
        const auto n = static_cast<double>(length);
        if (!options_.lengthPenaltyWithPhrases && !Own(case_.batch.requiredPhrases).empty()) return logProb;
        if (options_.lengthPenalty == LengthPenalty::Power)
            return logProb / std::pow(n, options_.lengthExponent);
        if (options_.lengthPenalty == LengthPenalty::Gnmt)
            return logProb * std::pow(6 / (5 + n), options_.lengthExponent);
        return logProb;
    }

    [[nodiscard]] bool IsComplete(const Words& words) const {
        return std::ssize(words) == maxLength_ || Has(options_.endWords, words.back());
    }

    [[nodiscard]] bool IsEnded(const Words& words) const { return case_.ends && case_.ends(words); }

    [[nodiscard]] bool HoldsEveryTerm(const Words& words) const {
        return std::ranges::all_of(Own(case_.batch.requiredPhrases),
                                   [&](const Term& term) { return Holds(words, term); });
    }

    // The best of all complete sequences.
    [[nodiscard]] std::vector<Path> Exhaustive() const {
        std::vector<Path> complete;
        for (std::vector<Path> open(maxLength_ > 0 ? 1 : 0); !open.empty();) {
            const Path path = open.back();
            open.pop_back();
            for (const Path& next : Extend({path}))
                (IsComplete(next.words) || IsEnded(next.words) ? complete : open).push_back(next);
        }
        return Best(complete);
    }

    // Runs until no beam is left. `margin` is lowered to the least gap that decided what a beam kept.
    [[nodiscard]] std::vector<Path> Beam(double& margin) const {
        const auto beams = static_cast<std::size_t>(options_.beams);
        std::vector<Path> complete;
        Failures failures;
        for (std::vector<Path> live(maxLength_ > 0 ? 1 : 0); !live.empty();) {
            const bool hasTerms = !Own(case_.batch.requiredPhrases).empty();
            if (live[0].words.size() == Own(case_.batch.prefixes).size()) failures = LookAhead(live[0].words);
            const std::vector<Term> pursued = Pursued(failures);
            const std::vector<Path> ranked =
                hasTerms ? Allocate(Extend(live), pursued, margin) : Extend(live);
            CountFailures(live, pursued, failures);
            live.clear();
            for (std::size_t rank = 0; rank < ranked.size(); ++rank) {
                if (!IsComplete(ranked[rank].words)) {
                    live.push_back(ranked[rank]);
                } else if (rank < beams) {
                    complete.push_back(ranked[rank]);
                }
            }
            if (!hasTerms && ranked.size() > beams)
                margin = std::min(margin, ranked[beams - 1].logProb - ranked[beams].logProb);
            if (!hasTerms && live.size() > beams)
                margin = std::min(margin, live[beams - 1].logProb - live[beams].logProb);
            live.resize(std::min(live.size(), beams));
            std::ranges::stable_sort(live, std::greater{}, &Path::logProb);
            const auto isEnded = [&](const Path& path) { return IsEnded(path.words); };
            std::ranges::copy_if(live, std::back_inserter(complete), isEnded);
            std::erase_if(live, isEnded);
        }
        return Best(complete);
    }

private:
    using Failures = std::map<std::pair<std::size_t, Phrase>, int>;  // of each term's alternatives

    template <class T>
    [[nodiscard]] T Own(const std::vector<T>& lists) const {
        return lists.empty() ? T{} : lists[sentence_];
    }

    static bool Holds(const Words& words, const Term& term) {
        return std::ranges::any_of(term, [&](const Phrase& phrase) {
            return std::search(words.begin(), words.end(), phrase.begin(), phrase.end()) != words.end();
        });
    }

    // The length of the longest start of the phrase that the words end with.
    static std::size_t Overlap(const Words& words, const Phrase& phrase) {
        std::size_t n = std::min(words.size(), phrase.size());
        while (!std::equal(words.end() - static_cast<std::ptrdiff_t>(n), words.end(), phrase.begin())) --n;
        return n;
    }

    // The terms without the alternatives that no hypothesis could hold, unless those are all that a term has.
    [[nodiscard]] std::vector<Term> PossibleTerms() const {
        const auto isImpossible = [&](const Phrase& phrase) {
            Words before;
            for (const std::int64_t word : phrase) {
                const bool mayBeForced =
                    word == options_.forcedLastWord || Has(Own(case_.batch.prefixes), word);
                if (!before.empty() && Has(options_.endWords, before.back())) return true;
                if (!mayBeForced && IsBanned(before, static_cast<int>(word))) return true;
                before.push_back(word);
            }
            return false;
        };
        std::vector<Term> terms = Own(case_.batch.requiredPhrases);
        for (Term& term : terms) {
            if (!std::ranges::all_of(term, isImpossible)) std::erase_if(term, isImpossible);
        }
        return terms;
    }

    // What the first free step shows of each alternative's remaining words.
    [[nodiscard]] Failures LookAhead(const Words& words) const {
        const std::vector<Term> terms = PossibleTerms();
        const std::vector<float> logits = case_.model(sentence_, words);
        Failures failures;
        for (std::size_t term = 0; term < terms.size(); ++term) {
            for (const Phrase& phrase : terms[term]) {
                int& count = failures[{term, phrase}];
                const std::size_t held = Holds(words, {phrase}) ? phrase.size() : Overlap(words, phrase);
                for (std::size_t i = held; i < phrase.size(); ++i) {
                    const auto word = static_cast<int>(phrase[i]);
                    const bool isOut = logits[word] == kNever || (case_.allows && !case_.allows(words, word));
                    count = std::max({count, isOut ? 1 : 0, BiasOf(word) == kNever ? 1 << 25 : 0});
                }
            }
        }
        return failures;
    }

    // Each term's alternatives with the fewest failures.
    [[nodiscard]] std::vector<Term> Pursued(Failures& failures) const {
        std::vector<Term> terms = PossibleTerms();
        for (std::size_t term = 0; term < terms.size(); ++term) {
            const auto countOf = [&](const Phrase& phrase) { return failures[{term, phrase}]; };
            const int fewest = countOf(std::ranges::min(terms[term], {}, countOf));
            std::erase_if(terms[term], [&](const Phrase& phrase) { return countOf(phrase) > fewest; });
        }
        return terms;
    }

    // An alternative fails if none of the beams that are furthest with it can take its next word.
    void CountFailures(const std::vector<Path>& live, const std::vector<Term>& pursued,
                       Failures& failures) const {
        const std::vector<Term> terms = PossibleTerms();
        for (std::size_t term = 0; term < terms.size(); ++term) {
            for (const Phrase& phrase : std::set(pursued[term].begin(), pursued[term].end())) {
                std::set<std::pair<std::size_t, bool>> tries;
                for (const Path& path : live) {
                    const std::vector<double> scores = WordScores(path.words);
                    if (Holds(path.words, terms[term]) || std::ranges::max(scores) == kNever) continue;
                    const std::size_t held = Overlap(path.words, phrase);
                    tries.emplace(held, scores[phrase[held]] > kNever);
                }
                if (!tries.empty() && !tries.rbegin()->second) ++failures[{term, phrase}];
            }
        }
    }

    // The terms that are held, and the best start on another, in 256ths of a word.
    [[nodiscard]] std::size_t Progress(const Words& words, const std::vector<Term>& pursued) const {
        if (HoldsEveryTerm(words)) return SIZE_MAX;
        std::size_t held = 0;
        std::size_t started = 0;
        const std::vector<Term> terms = PossibleTerms();
        for (std::size_t i = 0; i < terms.size(); ++i) {
            const Term& term = pursued[i];
            const std::size_t worth = 256 * std::ranges::min(term, {}, &Phrase::size).size();
            if (Holds(words, terms[i])) {
                held += worth;
                continue;
            }
            for (const Phrase& phrase : term)
                started = std::max(started, Overlap(words, phrase) * (worth / phrase.size()));
        }
        return held + started;
    }

    // Whether the word extends a pursued alternative of a term that is not met, or completes any other.
    [[nodiscard]] bool ExtendsATerm(const Words& before, std::int64_t word,
                                    const std::vector<Term>& pursued) const {
        const std::vector<Term> terms = PossibleTerms();
        for (std::size_t i = 0; i < terms.size(); ++i) {
            const auto extends = [&](const Phrase& phrase) {
                const std::size_t held = Overlap(before, phrase);
                return phrase[held] == word &&
                       (held + 1 == phrase.size() || std::ranges::count(pursued[i], phrase) > 0);
            };
            if (!Holds(before, terms[i]) && std::ranges::any_of(terms[i], extends)) return true;
        }
        return false;
    }

    // The best few, each beam's best, and those that extend a term.
    [[nodiscard]] std::vector<Path> Candidates(const std::vector<Path>& ranked,
                                               const std::vector<Term>& pursued) const {
        const auto endWords = std::ssize(options_.endWords);
        std::vector<Path> candidates;
        std::set<Words> parents;
        std::int64_t goingOn = 0;
        for (std::int64_t rank = 0; rank < std::ssize(ranked); ++rank) {
            const Words& words = ranked[rank].words;
            const Words before(words.begin(), words.end() - 1);
            const bool isFirstOn = !Has(options_.endWords, words.back()) && goingOn++ < options_.beams;
            const bool isAmongBest =
                endWords <= 7 ? rank < options_.beams * (endWords + 1) : rank < options_.beams || isFirstOn;
            const bool isWanted =
                parents.insert(before).second || isAmongBest || ExtendsATerm(before, words.back(), pursued);
            if (isWanted && (!IsComplete(words) || HoldsEveryTerm(words))) candidates.push_back(ranked[rank]);
        }
        return candidates;
    }

    // The candidates in the order in which they get a beam.
    [[nodiscard]] std::vector<Path> Allocate(const std::vector<Path>& ranked,
                                             const std::vector<Term>& pursued, double& margin) const {
        for (std::size_t i = 1; i < ranked.size(); ++i)
            margin = std::min(margin, 10 * (ranked[i - 1].logProb - ranked[i].logProb));
        const std::vector<Path> candidates = Candidates(ranked, pursued);
        std::vector<std::size_t> progress;
        progress.reserve(candidates.size());
        for (const Path& path : candidates) progress.push_back(Progress(path.words, pursued));
        std::map<std::tuple<std::ptrdiff_t, bool, std::ptrdiff_t>, Path> ranks;
        for (std::ptrdiff_t i = 0; i < std::ssize(candidates); ++i) {
            const auto ahead = std::count_if(progress.begin(), progress.begin() + i,
                                             [&](std::size_t other) { return other >= progress[i]; });
            ranks[{ahead, progress[i] < std::ranges::max(progress), i}] = candidates[i];
        }
        std::vector<Path> allocated;
        allocated.reserve(ranks.size());
        for (const auto& [rank, path] : ranks) allocated.push_back(path);
        return allocated;
    }

    [[nodiscard]] bool IsBanned(Words seen, int word) const {
        if (Has(options_.bannedWords, word) || Has(Own(case_.batch.bannedWords), word) ||
            RepeatsNgram(seen, word))
            return true;
        seen.push_back(word);
        const auto isCompleted = [&](const Phrase& phrase) { return Overlap(seen, phrase) == phrase.size(); };
        return std::ranges::any_of(options_.bannedSequences, isCompleted) ||
               std::ranges::any_of(Own(case_.batch.bannedSequences), isCompleted);
    }

    [[nodiscard]] double BiasOf(int word) const {
        const XTensor* bias = case_.batch.logitBias != nullptr ? case_.batch.logitBias : options_.logitBias;
        if (bias == nullptr) return 0;
        return bias->order == 1 ? bias->Get1D(word) : bias->Get2D(sentence_, word);
    }

    [[nodiscard]] std::vector<double> ModelScores(const Words& words) const {
        const std::vector<float> logits = case_.model(sentence_, words);
        std::vector<double> x(logits.begin(), logits.end());
        for (int word = 0; word < case_.vocabulary; ++word)
            x[word] = (x[word] + BiasOf(word)) / options_.temperature;
        const double offset = options_.isLogProbs ? 0 : LogSumExp(x);
        for (double& value : x) value -= offset;
        return x;
    }

    [[nodiscard]] std::int64_t ForcedWord(const Words& words) const {
        const auto& prefixes = case_.batch.prefixes;
        if (!prefixes.empty() && words.size() < prefixes[sentence_].size())
            return prefixes[sentence_][words.size()];
        return std::ssize(words) + 1 == maxLength_ ? options_.forcedLastWord : -1;
    }

    [[nodiscard]] bool RepeatsNgram(const Words& seen, int word) const {
        const std::int64_t n = options_.noRepeatNgramSize;
        if (n == 0 || std::ssize(seen) < n) return false;
        Words ngram(seen.end() - (n - 1), seen.end());
        ngram.push_back(word);
        return std::search(seen.begin(), seen.end(), ngram.begin(), ngram.end()) != seen.end();
    }

    // All allowed continuations, most probable first.
    [[nodiscard]] std::vector<Path> Extend(const std::vector<Path>& paths) const {
        std::vector<Path> longer;
        for (const Path& path : paths) {
            const std::vector<double> scores = WordScores(path.words);
            for (int word = 0; word < case_.vocabulary; ++word) {
                if (scores[word] == kNever) continue;
                Path& next = longer.emplace_back(path);
                next.words.push_back(word);
                next.logProb += scores[word];
                next.score = Score(next.logProb, next.words.size());
            }
        }
        std::ranges::stable_sort(longer, std::greater{}, &Path::logProb);
        return longer;
    }

    [[nodiscard]] std::vector<Path> Best(std::vector<Path> paths) const {
        std::erase_if(paths, [&](const Path& path) {
            const bool isWithinPrefix =
                !IsComplete(path.words) && path.words.size() < Own(case_.batch.prefixes).size();
            return isWithinPrefix || !HoldsEveryTerm(path.words);
        });
        std::ranges::stable_sort(paths, std::greater{}, &Path::score);
        paths.resize(std::min(paths.size(), static_cast<std::size_t>(options_.nBest)));
        return paths;
    }

    const Case& case_;
    const BeamSearchOptions& options_;
    int sentence_;
    std::int64_t maxLength_;
};

}  // namespace kbest::test::searching
