// Finds terms by walking a trie of their atoms, so a look-up takes no longer in a larger glossary.
#include <kbest/glossary.h>

#include <algorithm>
#include <iterator>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "folder/json.h"
#include "glossary/atoms.h"
#include "unicode/language.h"
#include "unicode/markup.h"
#include "unicode/scanning.h"

namespace kbest {
namespace {

using namespace translate;

constexpr int kNone = -1;

void CheckSize(const std::vector<GlossaryEntry>& entries) {
    if (entries.size() > kMaxGlossaryTerms)
        throw InvalidArgument(
            MakeMessage("Glossary: it has ", entries.size(), " terms but the limit is ", kMaxGlossaryTerms));
    std::size_t bytes = 0;
    for (const GlossaryEntry& entry : entries) {
        bytes += entry.term.size();
        for (const std::string& translation : entry.translations) bytes += translation.size();
    }
    if (bytes > kMaxGlossaryBytes)
        throw InvalidArgument(
            MakeMessage("Glossary: its texts have ", bytes, " bytes but the limit is ", kMaxGlossaryBytes));
}

std::string Cleaned(const std::string& text, const std::string& term) {
    const auto refuse = [&](const auto&... parts) {
        throw InvalidArgument(MakeMessage("Glossary: the entry for ", Quote(term), " has a text ", parts...));
    };
    if (text.size() > kMaxTermBytes) refuse("of ", text.size(), " bytes but the limit is ", kMaxTermBytes);
    if (!IsText(text)) refuse("that is not UTF-8");
    // A spreadsheet's cell may have a line break, which a translation must not bring into its line.
    static const Pattern breaks(R"(\s*[\t\n\v\f\r\u0085\u2028\u2029]\s*)");
    std::string cleaned = Composed(Trimmed(text));
    if (AnyCharacter(cleaned, [](char32_t one) { return one != ' ' && IsSpace(one); })) {
        const std::vector<Span> found = breaks.FindAll(cleaned);
        for (auto one = found.rbegin(); one != found.rend(); ++one)
            cleaned.replace(one->begin, one->Size(), 1, ' ');
    }
    if (cleaned.empty()) refuse("that is empty, but must be a term with at least one translation");
    return cleaned;
}

std::string CheckedCode(const std::string& language) {
    std::string code = Language::Parse(language).code;
    if (code.empty() && !language.empty())
        throw InvalidArgument(
            MakeMessage("Glossary: the language is ", Quote(language), " but must be a code, such as en"));
    return code;
}

// Whether what follows a term in its Korean word is only particles, or an ending that makes a verb of it.
bool EndsWord(std::span<const Atom> rest) {
    constexpr std::size_t kMostSyllables = 8;
    std::string ending;
    for (std::size_t i = 0; i < rest.size() && rest[i].continuesWord; ++i) {
        if (i == kMostSyllables) return false;
        ending += rest[i].folded;
    }
    // The particles of a subject, a topic and an object come last.
    static const Pattern particles(
        "(?:들|님|에서|에게|한테|께서|께|으로|부터|까지|보다|처럼|마다|조차|밖에|이나|이랑|"
        "[의에로와과도만나랑서써])*"
        "(?:(?:[하한할함합해했되된될됩돼됐입였]|이[다라며고었에]|예요|라[고는]).*|[은는이가을를인일다])?");
    return ending.empty() || particles.Matches(ending);
}

}  // namespace

struct Glossary::Impl {
    // The terms that hold whole pieces of markup, or else those that a reader sees between them.
    std::vector<Match> Find(const MarkedLine& line, bool readsMarkup) const;

    // An edge's key is its node's number and its atom.
    static std::string EdgeOf(int node, const Atom& atom) {
        return std::string(reinterpret_cast<const char*>(&node), sizeof node) + atom.folded;
    }

    void Add(GlossaryEntry entry) {
        int node = 0;
        for (const Atom& atom : AtomsOf(entry.term)) {
            const auto [edge, isNew] =
                edges.try_emplace(EdgeOf(node, atom), static_cast<int>(firstEntries.size()));
            if (isNew) firstEntries.push_back(kNone);
            node = edge->second;
        }
        for (int i = firstEntries[node]; i != kNone; i = nextEntries[i]) {
            if (IsInCapitals(entries[i].term) != IsInCapitals(entry.term) ||
                !AgreeOnDots(entries[i].term, entry.term))
                continue;
            std::ranges::move(entry.translations, std::back_inserter(entries[i].translations));
            return;
        }
        nextEntries.push_back(std::exchange(firstEntries[node], static_cast<int>(entries.size())));
        entries.push_back(std::move(entry));
    }

    // Of the entries that end at a node, the one that suits the text. One in capitals comes before the
    // others.
    const GlossaryEntry* EntryFor(int node, std::string_view text) const {
        const GlossaryEntry* found = nullptr;
        for (int i = firstEntries[node]; i != kNone; i = nextEntries[i]) {
            if (!AgreeOnDots(entries[i].term, text)) continue;
            if (!IsInCapitals(entries[i].term)) {
                found = &entries[i];
            } else if (IsInCapitals(text)) {
                return &entries[i];
            }
        }
        return found;
    }

    std::vector<GlossaryEntry> entries;
    GlossaryLanguages languages;
    std::unordered_map<std::string, int> edges;
    // A list for each node: its first entry, and for each entry the next.
    std::vector<int> firstEntries = {kNone};
    std::vector<int> nextEntries;
};

Glossary::Glossary(std::vector<GlossaryEntry> entries, const GlossaryLanguages& languages) {
    CheckSize(entries);
    auto impl = std::make_shared<Impl>();
    impl->languages = {CheckedCode(languages.source), CheckedCode(languages.target)};
    for (GlossaryEntry& entry : entries) {
        if (entry.translations.empty()) entry.translations.emplace_back();  // which is then refused as empty
        for (std::string& translation : entry.translations) translation = Cleaned(translation, entry.term);
        entry.term = Cleaned(entry.term, entry.term);
        impl->Add(std::move(entry));
    }
    for (GlossaryEntry& entry : impl->entries) {
        if (entry.translations.size() == 1) continue;
        std::unordered_set<std::string> seen;
        std::erase_if(entry.translations, [&](const std::string& one) { return !seen.insert(one).second; });
    }
    impl_ = std::move(impl);
}

const Glossary::Impl& Glossary::GetImpl() const {
    static const Impl& empty = *new Impl;  // never freed, since a thread may be using it at the exit
    return impl_ ? *impl_ : empty;
}

const std::vector<GlossaryEntry>& Glossary::Entries() const { return GetImpl().entries; }

const GlossaryLanguages& Glossary::Languages() const { return GetImpl().languages; }

std::vector<Glossary::Match> Glossary::Impl::Find(const MarkedLine& line, bool readsMarkup) const {
    const std::string_view text = readsMarkup ? line.text : line.plain;
    const auto fitsMarkup = [&](Span span) {
        const std::span<const Markup> markup = line.MarkupIn(span);
        if (!readsMarkup) return std::ranges::count(markup, Markup::Kind::Placeholder, &Markup::kind) == 0;
        return !markup.empty() && span.begin <= markup.front().span.begin &&
               markup.back().span.end <= span.end;
    };
    const std::vector<Atom> atoms = AtomsOf(text);
    std::vector<Match> matches;
    for (std::size_t first = 0, next = 1; first < atoms.size(); first = next++) {
        if (atoms[first].continuesWord) continue;
        Match longest = {};
        int node = 0;
        for (std::size_t last = first; last < atoms.size(); ++last) {
            const auto edge = edges.find(EdgeOf(node, atoms[last]));
            if (edge == edges.end()) break;
            node = edge->second;
            const Span span{atoms[first].span.begin, atoms[last].span.end};
            const GlossaryEntry* entry = EntryFor(node, span.Of(text));
            if (entry == nullptr || !EndsWord(std::span(atoms).subspan(last + 1)) || !fitsMarkup(span))
                continue;
            longest = {span.begin, span.end, entry};
            next = last + 1;
        }
        if (longest.entry != nullptr) matches.push_back(longest);
    }
    return matches;
}

std::vector<Glossary::Match> Glossary::Find(std::string_view text) const { return Find(MarkedLine(text)); }

std::vector<Glossary::Match> Glossary::Find(const MarkedLine& line) const {
    if (Entries().empty()) return {};
    std::vector<Match> all = impl_->Find(line, /*readsMarkup=*/false);
    if (line.markup.empty()) return all;

    // A term may itself hold markup, as "Dear {name}" does.
    std::ranges::copy(impl_->Find(line, /*readsMarkup=*/true), std::back_inserter(all));
    std::ranges::sort(all, {},
                      [&](const Match& one) { return std::pair(one.begin, line.text.size() - one.end); });
    std::vector<Match> matches;
    for (const Match& one : all) {
        if (matches.empty() || matches.back().end <= one.begin) matches.push_back(one);
    }
    return matches;
}

}  // namespace kbest
