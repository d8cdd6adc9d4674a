#include "document/document.h"

#include <kbest/interrupt_timer.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "document/splitting.h"

namespace kbest::translate {
namespace {

// The mailbox's first number says that the document has ended, and the others name its sentences.
constexpr std::size_t kEnded = 0;

// The sentences of one line's prefix, listed from the last.
std::vector<std::string> SplitPrefix(const Plan& plan, std::string_view prefix) {
    const MarkedLine line(prefix);
    std::vector<Span> spans = SentencesOf(line, plan.GetDirection().target, plan.SplitsSentences());
    if (!spans.empty()) spans.back().end = prefix.size();  // so that it keeps a closing tag
    std::vector<std::string> sentences;
    sentences.reserve(spans.size());
    for (auto span = spans.rbegin(); span != spans.rend(); ++span) sentences.emplace_back(span->Of(prefix));
    return sentences;
}

// The wide forms of punctuation include their space.
bool NeedsNoSpaceAfter(char32_t last) {
    return (last >= 0x3000 && last <= 0x303F) || (last >= 0xFF00 && last <= 0xFF65);
}

}  // namespace

Document::Document(std::shared_ptr<const Plan> plan, std::string_view text, std::string_view prefix,
                   std::uint64_t number, const Generator::Interrupt& interrupt)
    : plan_(std::move(plan)), process_(getpid()) {
    if (const std::optional<std::string> problem = ProblemOf(prefix))
        throw InvalidArgument("Translator: the target's prefix " + *problem);
    const std::vector<std::string_view> lines = Split(text, "\n");
    const std::vector<std::string_view> prefixes = Split(prefix, "\n");
    if (prefixes.size() > lines.size()) {
        throw InvalidArgument(MakeMessage("Translator: the target's prefix has ", prefixes.size(),
                                          " lines but its text has only ", lines.size()));
    }
    mailbox_->Reserve(1);
    detail::InterruptTimer timer(interrupt);
    for (std::size_t i = 0; i < lines.size(); ++i) {
        timer.Poll();
        if (i > 0) tail_ += '\n';
        AddLine(lines[i], static_cast<std::int64_t>(i) + 1, number, i < prefixes.size() ? prefixes[i] : "",
                interrupt);
    }
    running_ = parts_.size();
}

void Document::AddLine(std::string_view given, std::int64_t lineNumber, std::uint64_t number,
                       std::string_view linePrefix, const Generator::Interrupt& interrupt) {
    if (const std::optional<std::string> problem = ProblemOf(given)) {
        tail_ += kLossMark;
        result_.warnings.push_back({TextWarning::Kind::Untranslated, lineNumber, "the line " + *problem});
        return;
    }
    MarkedLine marked(given);
    const std::string line = WithWordsDecoded(marked);
    if (line != given) marked = MarkedLine(line);
    std::vector<LinePart> parts = PartsOf(*plan_, marked);
    // The prefix may repeat what is copied before the first sentence.
    const auto isTranslated = [](const LinePart& part) { return part.draft.has_value(); };
    const auto first = std::ranges::find_if(parts, isTranslated);
    const std::string_view lead = Span{0, first == parts.end() ? line.size() : first->span.begin}.Of(line);
    if (linePrefix.starts_with(lead)) linePrefix.remove_prefix(lead.size());
    std::vector<std::string> prefixes = SplitPrefix(*plan_, linePrefix);
    const auto sentences = std::ranges::count_if(parts, isTranslated);
    if (std::ssize(prefixes) > sentences) {
        throw InvalidArgument(MakeMessage("Translator: the target's prefix has ", prefixes.size(),
                                          " sentences but line ", lineNumber, " of its text has only ",
                                          sentences, " to translate"));
    }

    std::size_t done = 0;
    bool hasCopied = false;
    for (LinePart& part : parts) {
        tail_.append(Span{done, part.span.begin}.Of(line)).append(part.text);
        done = part.span.end;
        hasCopied |= part.hasUnspeltWords;
        if (!part.draft) continue;
        std::string prefix;
        if (!prefixes.empty()) {
            prefix = std::move(prefixes.back());
            prefixes.pop_back();
        }
        const std::uint64_t index = parts_.size();
        auto notify = [mailbox = mailbox_, index] { mailbox->Post(1 + index); };
        parts_.push_back(
            {std::exchange(tail_, {}), lineNumber,
             Sentence(*plan_, std::move(*part.draft), prefix, number + (index << 32), std::move(notify))});
        mailbox_->Reserve(1 + parts_.size());
        parts_.back().sentence.Start(interrupt);
    }
    tail_ += line.substr(done);
    if (hasCopied) {
        result_.warnings.push_back(
            {TextWarning::Kind::Copied, lineNumber,
             "the model's vocabulary can spell no word of a sentence, which is left as it is"});
    }
}

bool Document::Advance() {
    if (hasEnded_) return true;
    CheckIsOwnProcess();
    const std::lock_guard lock(mutex_);
    if (hasEnded_) return true;
    try {
        for (const std::size_t posted : mailbox_->Take()) {
            Sentence& sentence = parts_[posted - 1].sentence;
            if (sentence.HasEnded()) continue;
            sentence.Advance();
            running_ -= sentence.HasEnded() ? 1 : 0;
        }
        if (running_ > 0) return false;

        std::size_t hypotheses = 1;
        for (const Part& part : parts_) {
            hypotheses = std::max(hypotheses, part.sentence.Translations().size());
            for (const TextWarning& warning : part.sentence.Warnings())
                result_.warnings.push_back({warning.kind, part.line, warning.message});
        }
        std::ranges::stable_sort(result_.warnings, {}, &TextWarning::line);
        for (std::size_t rank = 0; rank < hypotheses; ++rank) result_.hypotheses.push_back(Join(rank));
        result_.text = result_.hypotheses[0].text;
    } catch (const std::exception&) {
        failure_ = std::current_exception();
    }
    End();
    return true;
}

// Chinese has no space between its sentences, and English has one.
std::string_view Document::GapBefore(std::size_t part, std::string_view textSoFar) const {
    const std::string& gap = parts_[part].gap;
    if (part == 0 || (!gap.empty() && gap != " ")) return gap;
    const char32_t last = CharacterBefore(textSoFar, textSoFar.size());
    return NeedsNoSpaceAfter(last) || (gap.empty() && IsUnspaced(last)) ? "" : " ";
}

TextHypothesis Document::Join(std::size_t rank) const {
    TextHypothesis joined;
    double scores = 0;
    double logProbs = 0;
    for (std::size_t i = 0; i < parts_.size(); ++i) {
        const std::vector<TextHypothesis>& own = parts_[i].sentence.Translations();
        const TextHypothesis& one = own[std::min(rank, own.size() - 1)];
        joined.text.append(GapBefore(i, joined.text)).append(one.text);
        joined.words.insert(joined.words.end(), one.words.begin(), one.words.end());
        scores += one.score;
        logProbs += one.logProb;
    }
    joined.text += tail_;
    joined.score = static_cast<float>(scores / static_cast<double>(std::max<std::size_t>(parts_.size(), 1)));
    joined.logProb = static_cast<float>(logProbs);
    return joined;
}

void Document::End() {
    parts_.clear();  // which cancels the searches that are still running
    hasEnded_ = true;
    mailbox_->Post(kEnded);
}

std::string Document::SettledText(std::size_t known) {
    const auto after = [](std::string_view text, std::size_t skipped) {
        return std::string(text.substr(std::min(skipped, text.size())));
    };
    if (!hasEnded_) {
        CheckIsOwnProcess();
        const std::lock_guard lock(mutex_);
        for (; settledParts_ < parts_.size(); ++settledParts_) {
            Sentence& sentence = parts_[settledParts_].sentence;
            const std::string gap(GapBefore(settledParts_, settled_));
            if (!sentence.HasEnded())
                return after(settled_, known) +
                       after(gap + sentence.SettledText(), known - std::min(known, settled_.size()));
            settled_ += gap + sentence.Translations()[0].text;
        }
        if (!hasEnded_) return after(settled_, known);
    }
    return after(Result().text, known);
}

const TextResult& Document::Result() const {
    if (failure_) std::rethrow_exception(failure_);
    return result_;
}

void Document::Cancel() {
    if (hasEnded_ || process_ != getpid()) return;
    const std::lock_guard lock(mutex_);
    if (hasEnded_) return;
    result_ = {.text = {}, .hypotheses = {}, .warnings = {}, .isCancelled = true};
    End();
}

void Document::CheckIsOwnProcess() const {
    if (process_ != getpid())
        throw InvalidArgument(
            "TextJob: it had not ended when this process was forked, and goes on only in the parent");
}

}  // namespace kbest::translate
