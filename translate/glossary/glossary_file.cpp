// Glossary files: which columns hold the terms and their translations.
#include <kbest/glossary.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <optional>
#include <set>
#include <system_error>
#include <tuple>
#include <utility>

#include "folder/json.h"
#include "glossary/table.h"
#include "unicode/language.h"
#include "unicode/scanning.h"

namespace kbest {
namespace {

using namespace translate;

// A header's cell stands for a language's code, for one of these, or for nothing that counts.
const char* const kSource = "source";
const char* const kTarget = "target";

struct Columns {
    std::size_t term = 0;
    std::vector<bool> hasTranslations = {false, true};  // the last holds for all further columns too
    GlossaryLanguages languages = {};
};

bool IsRole(const std::string& meaning) { return meaning == kSource || meaning == kTarget; }

std::string RoleOf(std::string_view label) {
    static const Pattern source("(?i)(?:source|src)(?:[ _-]?(?:term|text))?|term");
    static const Pattern target(
        R"((?i)(?:target|tgt|trg)(?:[ _-]?(?:term|text))?[ _-]?\d*|translation[ _-]?\d*)");
    return source.Matches(label) ? kSource : target.Matches(label) ? kTarget : "";
}

// What each cell stands for, or nothing if the row is not a header. "English⇥Englisch" names only one
// language, and so is a term.
std::optional<std::vector<std::string>> ReadHeader(const Row& row, const GlossaryLanguages& wanted) {
    constexpr std::size_t kMostColumns = 256;
    if (row.cells.size() > kMostColumns) return std::nullopt;
    static const Pattern suffix(R"((?i)\s(?:term|text|translation)s?\z|\s\d\d?\z)");
    std::vector<std::string_view> labels;
    std::vector<std::string> meanings;
    for (const std::string_view cell : row.cells) {
        const std::string_view label = Trimmed(cell.substr(0, cell.find('(')));  // as in "English (US)"
        const std::vector<Span> suffixes = suffix.FindAll(label);
        labels.push_back(suffixes.empty() ? label : label.substr(0, suffixes[0].begin));
        meanings.push_back(RoleOf(label));
    }
    if (std::ranges::count(meanings, kSource) > 0 && std::ranges::count(meanings, kTarget) > 0)
        return meanings;

    for (std::size_t i = 0; i < labels.size(); ++i) {
        if (meanings[i].empty()) meanings[i] = LanguageLabelled(labels[i]);
    }
    std::set<std::string> codes(meanings.begin(), meanings.end());
    codes.erase("");
    // The header may be in one of its own languages, as in "Englisch⇥Deutsch".
    if (codes.size() == 1 && !IsRole(*codes.begin())) {
        const std::string writtenIn = *codes.begin();
        for (std::size_t i = 0; i < labels.size(); ++i) {
            if (meanings[i].empty()) meanings[i] = LanguageLabelled(labels[i], writtenIn);
            if (!meanings[i].empty()) codes.insert(meanings[i]);
        }
    }
    if (codes.size() < 2) return std::nullopt;
    // Many a short word is also a code: "it⇥es" is a term from English to German. So two such cells are a
    // header only if one names a language that is wanted, or with none wanted, English.
    bool isSure =
        codes.size() > 2 || (wanted.source.empty() && wanted.target.empty() && codes.contains("en"));
    for (std::size_t i = 0; i < labels.size(); ++i) isSure |= !meanings[i].empty() && labels[i].size() > 2;
    for (const std::string& given : {wanted.source, wanted.target})
        isSure |= codes.contains(Language::Parse(given).code);
    if (!isSure) return std::nullopt;
    return meanings;
}

// The two of a header's meanings that count: for each side its role, or else a language.
GlossaryLanguages ChooseLanguages(const TableReader& table, const Row& header,
                                  const std::vector<std::string>& meanings, const GlossaryLanguages& wanted) {
    std::vector<std::string> others;
    std::string list;
    for (const std::string& code : meanings) {
        if (code.empty() || IsRole(code) || std::ranges::count(others, code) > 0) continue;
        others.push_back(code);
        list += (list.empty() ? "" : ", ") + code;
    }
    GlossaryLanguages chosen;
    for (const auto& [role, given, code] :
         {std::tuple{kSource, &wanted.source, &chosen.source}, {kTarget, &wanted.target, &chosen.target}}) {
        const bool hasRole = std::ranges::count(meanings, role) > 0;
        *code = hasRole ? role : Language::Parse(*given).code;
        if (!hasRole && !given->empty() && std::erase(others, *code) == 0)
            table.Fail(header.line, MakeMessage("has columns for ", list, ", but none for ", *given));
    }
    if (chosen.source.empty()) {
        chosen.source = others.front();
        others.erase(others.begin());
    }
    if (chosen.target.empty() && others.size() > 1)
        table.Fail(header.line,
                   MakeMessage("has columns for ", list, ", so the target language must be given"));
    if (chosen.target.empty()) chosen.target = others.front();
    return chosen;
}

// Of several varieties of one language, such as zh-Hans and zh-Hant, only the wanted one keeps its meaning.
void ChooseVariety(const TableReader& table, const Row& header, const std::string& code,
                   const std::string& given, std::vector<std::string>& meanings) {
    std::set<std::string> labels;
    for (std::size_t i = 0; i < meanings.size(); ++i) {
        const std::string& cell = header.cells[i];
        if (meanings[i] == code) labels.insert(cell.substr(0, cell.find_last_not_of(" 0123456789") + 1));
    }
    if (IsRole(code) || labels.size() < 2) return;
    const Language wanted = Language::Parse(given);
    for (std::size_t i = 0; i < meanings.size(); ++i) {
        const Language own = Language::Parse(Trimmed(header.cells[i]));
        const bool isWanted = own.code == wanted.code && own.script == wanted.script &&
                              (own.region == wanted.region || own.namesScript || wanted.namesScript);
        if (meanings[i] == code && (given.empty() || !isWanted)) meanings[i].clear();
    }
    if (std::ranges::count(meanings, code) > 0) return;
    table.Fail(header.line,
               MakeMessage("has several columns for ", code, ", such as ", Quote(*labels.begin()), " and ",
                           Quote(*labels.rbegin()),
                           ". Label them with codes such as pt-BR or zh-Hant, and ask for one of those"));
}

Columns ChooseColumns(const TableReader& table, const Row& header, std::vector<std::string> meanings,
                      const GlossaryLanguages& wanted) {
    const GlossaryLanguages chosen = ChooseLanguages(table, header, meanings, wanted);
    ChooseVariety(table, header, chosen.source, wanted.source, meanings);
    ChooseVariety(table, header, chosen.target, wanted.target, meanings);
    Columns columns{
        .term = static_cast<std::size_t>(std::ranges::find(meanings, chosen.source) - meanings.begin()),
        .hasTranslations = {},
        .languages = {IsRole(chosen.source) ? wanted.source : chosen.source,
                      IsRole(chosen.target) ? wanted.target : chosen.target}};
    // A column with no label goes on with the one before it.
    for (std::size_t i = 0; i < meanings.size(); ++i) {
        const bool goesOn = i > 0 && header.cells[i].empty() && columns.hasTranslations.back();
        columns.hasTranslations.push_back(goesOn || meanings[i] == chosen.target);
    }
    return columns;
}

GlossaryEntry ReadEntry(const TableReader& table, Row& row, const Columns& columns) {
    GlossaryEntry entry;
    for (std::size_t i = 0; i < row.cells.size(); ++i) {
        std::string& cell = row.cells[i];
        const bool isTranslation = columns.hasTranslations[std::min(i, columns.hasTranslations.size() - 1)];
        if (cell.empty() || (i != columns.term && !isTranslation)) continue;
        if (cell.size() > kMaxTermBytes)
            table.Fail(row.line,
                       MakeMessage("has a cell of ", cell.size(), " bytes but the limit is ", kMaxTermBytes));
        (isTranslation ? entry.translations.emplace_back() : entry.term) = std::move(cell);
    }
    return entry;
}

}  // namespace

Glossary Glossary::Parse(std::string_view bytes, const std::string& name,
                         const GlossaryLanguages& languages) {
    if (bytes.size() > kMaxGlossaryBytes)
        throw InvalidArgument(
            MakeMessage("Glossary: ", name, " has more than the limit of ", kMaxGlossaryBytes, " bytes"));
    TableReader table(bytes, name);
    Columns columns{.languages = languages};
    Row row;
    bool hasRow = table.Next(row);
    bool hasOtherLanguages = false;
    if (const auto meanings = hasRow ? ReadHeader(row, languages) : std::nullopt) {
        columns = ChooseColumns(table, row, *meanings, languages);
        hasOtherLanguages = std::ranges::any_of(*meanings, [&](const std::string& code) {
            return code.size() <= 3 && !code.empty() && code != columns.languages.source &&
                   code != columns.languages.target;
        });
        hasRow = table.Next(row);
    }

    std::vector<GlossaryEntry> entries;
    for (; hasRow; hasRow = table.Next(row)) {
        constexpr const char* kNeeds = "needs a term, a tab and a translation";
        if (row.cells.size() == 1)
            table.Fail(row.line, MakeMessage(kNeeds, ", but ", Quote(row.cells[0]), " has no tab"));
        GlossaryEntry entry = ReadEntry(table, row, columns);
        if (entry.term.empty() || entry.translations.empty()) {
            // In a table of many languages, a term need not be in all of them.
            if (hasOtherLanguages) continue;
            table.Fail(row.line,
                       MakeMessage(kNeeds, ", but the cell for ",
                                   entry.term.empty() ? "the term" : "the translation", " is empty"));
        }
        if (entries.size() == kMaxGlossaryTerms)
            table.Fail(row.line, MakeMessage("is past the limit of ", kMaxGlossaryTerms, " terms"));
        entries.push_back(std::move(entry));
    }
    return Glossary(std::move(entries), columns.languages);
}

Glossary Glossary::Read(const std::filesystem::path& path, const GlossaryLanguages& languages) {
    // It may be a pipe, whose size shows only as it is read.
    std::ifstream file(path, std::ios::binary);
    std::string bytes;
    for (std::array<char, 1 << 14> block = {}; file && bytes.size() <= kMaxGlossaryBytes;)
        bytes.append(block.data(), static_cast<std::size_t>(file.read(block.data(), block.size()).gcount()));
    if (!file && !file.eof())
        throw IOError(MakeMessage("Glossary: cannot read ", path.string(), ": ",
                                  std::generic_category().message(errno)));
    return Parse(bytes, path.string(), languages);
}

}  // namespace kbest
