// Languages, by their codes and their names.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>

namespace kbest::translate {

// One form for all the ways to write a language's code: "de", "deu", "de-DE" and "deu_Latn" are alike.
struct Language {
    // What is not a code gives an empty `code`.
    static Language Parse(std::string_view text);

    std::string code;    // the shortest, as "de"
    std::string script;  // the usual one, unless the text names another
    std::string region;  // only if the text names one
    bool namesScript = false;
};

// The code of the language that a label stands for, or nothing. The label is a code with two letters, or a
// name in English, in the language itself, or in the language with the code `writtenIn`.
std::string LanguageLabelled(std::string_view label, const std::string& writtenIn = "");

using WordSet = std::set<std::string, std::less<>>;

// The words after whose full stop a sentence goes on, by CLDR's lists. Most languages have none.
const WordSet& AbbreviationsOf(const std::string& code);

}  // namespace kbest::translate
