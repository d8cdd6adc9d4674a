#include "unicode/language.h"

#include <unicode/locid.h>
#include <unicode/resbund.h>
#include <unicode/udata.h>

#include <algorithm>
#include <map>

#include "unicode/characters.h"
#include "unicode/scanning.h"

namespace kbest::translate {
namespace {

std::string FoldedName(const icu::Locale& language, const icu::Locale& writtenIn) {
    icu::UnicodeString name;
    std::string text;
    return CaseFolded(language.getDisplayLanguage(writtenIn, name).toUTF8String(text));
}

WordSet ReadAbbreviations(const char* code) {
    UErrorCode status = U_ZERO_ERROR;
    const icu::ResourceBundle rules(U_ICUDATA_NAME U_TREE_SEPARATOR_STRING "brkitr", code, status);
    const icu::ResourceBundle list = rules.get("exceptions", status).get("SentenceBreak", status);
    WordSet words;
    for (int i = 0; i < list.getSize(); ++i) {
        std::string word;
        words.insert(list.getStringEx(i, status).toUTF8String(word));
    }
    CheckIcu(status);
    return words;
}

}  // namespace

Language Language::Parse(std::string_view text) {
    static const Pattern code("[A-Za-z]{2,3}(?:[-_][A-Za-z0-9]{2,8}){0,3}");
    if (!code.Matches(text)) return {};
    icu::Locale locale = icu::Locale::createCanonical(std::string(text).c_str());
    Language language{.code = locale.getLanguage(),
                      .script = locale.getScript(),
                      .region = locale.getCountry(),
                      .namesScript = *locale.getScript() != '\0'};
    UErrorCode status = U_ZERO_ERROR;
    locale.addLikelySubtags(status);
    if (U_SUCCESS(status)) language.script = locale.getScript();
    // Models use either code for written Norwegian.
    if (language.code == "nb") language.code = "no";
    return language;
}

std::string LanguageLabelled(std::string_view label, const std::string& writtenIn) {
    const Language coded = Language::Parse(label);
    const std::string name = CaseFolded(label);
    for (const char* const* code = icu::Locale::getISOLanguages(); *code != nullptr; ++code) {
        // Among the thousands of longer codes and their names are many plain words.
        if (std::string_view(*code).size() != 2) continue;
        const icu::Locale language(*code);
        const bool isCode = coded.code == *code && label.find_first_of("-_") != 3 && label.size() != 3;
        if (isCode || name == FoldedName(language, icu::Locale::getEnglish()) ||
            name == FoldedName(language, writtenIn.empty() ? language : icu::Locale(writtenIn.c_str())))
            return Language::Parse(*code).code;
    }
    return {};
}

const WordSet& AbbreviationsOf(const std::string& code) {
    // It is never freed, since another thread may be using it when the process exits.
    static const auto& lists = *[] {
        auto* made = new std::map<std::string, WordSet>{{"", {}}};
        for (const char* known : {"de", "en", "es", "fr", "it", "pt", "ru"})
            (*made)[known] = ReadAbbreviations(known);
        return made;
    }();
    return lists.at(lists.contains(code) ? code : "");
}

}  // namespace kbest::translate
