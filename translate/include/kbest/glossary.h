// Glossary: terms that a translation must use. It needs no model or tokeniser.
//
//     const Glossary glossary({{"car", {"Wagen"}}, {"lift", {"Aufzug", "Fahrstuhl"}}});
//     const auto results = translator.Translate(texts, {.targetLanguage = "de", .glossary = glossary});
#pragma once

#include <kbest/export.h>
#include <kbest/tokenizer.h>

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

// Declared outside the exported namespace, so that a shared library hides its members.
namespace kbest::translate {
struct MarkedLine;
}

namespace KBEST_EXPORT kbest {

inline constexpr std::size_t kMaxGlossaryBytes = std::size_t{64} << 20;  // of a file, or of all its texts
inline constexpr std::size_t kMaxGlossaryTerms = 1'000'000;
inline constexpr std::size_t kMaxTermBytes = 4096;  // of a term or a translation

struct GlossaryEntry {
    std::string term;
    std::vector<std::string> translations;  // any one of them will do

    // Whether a text holds one of the translations, in any letter case unless that one is in capitals. It may
    // be part of a longer word. One of up to three letters must begin or end the word.
    [[nodiscard]] bool IsMetBy(std::string_view text) const;

    // The tokens that spell the translations, as a search takes them: none if the vocabulary lacks their
    // letters. `inAnyPlace` adds those for a sentence's start, and for a place after no space.
    [[nodiscard]] Term Spell(const Tokenizer::Side& target, bool inAnyPlace) const;
};

// Codes such as "en". An empty one is not known.
struct GlossaryLanguages {
    std::string source = {};
    std::string target = {};
};

// Copies share the terms, and any number of threads may use them at once.
class Glossary {
public:
    struct Match {
        std::size_t begin, end;      // in the text's bytes
        const GlossaryEntry* entry;  // which lasts as long as the glossary
    };

    Glossary() = default;
    // Entries for the same term are joined. Throws InvalidArgument for an entry that is empty or not UTF-8,
    // and past the limits above. A call to translate between other languages than these is refused.
    explicit Glossary(std::vector<GlossaryEntry> entries, const GlossaryLanguages& languages = {});

    // From UTF-8 text with a term and its translations on each line, and tabs between them. A first line that
    // names languages, or "source" and "target", says which columns count. `languages` chooses among those.
    static Glossary Read(const std::filesystem::path& path, const GlossaryLanguages& languages = {});
    // The same for a file's bytes. Messages call it `name`.
    static Glossary Parse(std::string_view bytes, const std::string& name,
                          const GlossaryLanguages& languages = {});

    // Each place where the text has a term as whole words, in any letter case unless the term is in capitals.
    // Of terms that overlap, the first and then the longest counts. None is found inside a tag, a placeholder
    // or a URL.
    [[nodiscard]] std::vector<Match> Find(std::string_view text) const;
    // For the library, which has found the text's markup already.
    [[nodiscard]] std::vector<Match> Find(const translate::MarkedLine& line) const;

    [[nodiscard]] const std::vector<GlossaryEntry>& Entries() const;
    [[nodiscard]] const GlossaryLanguages& Languages() const;

private:
    struct Impl;
    const Impl& GetImpl() const;

    std::shared_ptr<const Impl> impl_;
};

}  // namespace kbest
