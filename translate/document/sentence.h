// One sentence on its way through the Generator.
//
// It is translated freely first. If that holds its terms and stand-ins, it stands. Otherwise further searches
// must hold them, and the result that keeps most of the free translation takes its place.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "document/drafts.h"

namespace kbest::translate {

class Sentence {
public:
    // `notify` is as in a Request. Throws InvalidArgument if the model cannot spell the prefix.
    Sentence(const Plan& plan, Draft draft, const std::string& prefix, std::uint64_t number,
             std::function<void()> notify);

    void Start(const Generator::Interrupt& interrupt);
    // Takes the results of searches that have ended, and starts those that they call for.
    void Advance();
    bool HasEnded() const { return !translations_.empty(); }

    // What is sure to begin the best translation.
    const std::string& SettledText();
    // After the end: at least one, best first.
    const std::vector<TextHypothesis>& Translations() const { return translations_; }
    // After the end. Their lines are not set.
    const std::vector<TextWarning>& Warnings() const { return warnings_; }

private:
    struct Search {
        Job job;
        std::int64_t maxLength;
    };
    struct Candidate {
        Hypothesis hypothesis;
        std::string text;   // with the stand-ins' names
        std::size_t lacks;  // so many terms and stand-ins
        bool isCut;
    };
    enum class Round { Free, Near, Last };

    std::vector<const GlossaryEntry*> TermsMissingFrom(std::string_view text) const;
    std::vector<Candidate> CandidatesOf(const Search& search) const;
    // The source with the translations of these terms in their place, which a model tends to copy.
    Phrase SourceWith(const std::vector<const GlossaryEntry*>& terms) const;
    void StartSearch(const Phrase& source, const std::vector<const GlossaryEntry*>& terms, bool staysNear);
    bool StartNextRound();
    const Candidate& Best() const;
    void Finish();
    void Warn(TextWarning::Kind kind, std::string message);

    const Plan& plan_;
    Draft draft_;
    std::string prefixText_;
    Phrase prefix_;
    std::uint64_t number_;
    std::function<void()> notify_;

    Round round_ = Round::Free;
    std::vector<Search> searches_;
    std::vector<std::vector<Candidate>> found_;  // by each search that found any, the free one first
    std::string settled_;

    std::vector<TextHypothesis> translations_;
    std::vector<TextWarning> warnings_;
};

}  // namespace kbest::translate
