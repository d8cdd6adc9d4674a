// The keyword options of Translator's calls.
#pragma once

#include <kbest/translator.h>

#include <cstdint>

#include "search_kinds.h"

namespace kbest::python {

inline constexpr const char* kTranslator = "Translator";

// Fills the tables of Fields that the functions below read.
void DescribeTranslator(nb::module_& module);

TranslatorOptions ReadTranslatorOptions(Call& call, const nb::dict& given);
TranslateOptions ReadTranslateOptions(Call& call, const nb::dict& given, std::int64_t sentences);
// Those of one sentence, which has a `prefix` where a batch has `prefixes`.
TranslateOptions ReadSubmitOptions(Call& call, const nb::dict& given);
TranslateOptions ReadScoreOptions(Call& call, const nb::dict& given);

// Those of the calls on text.
TextOptions ReadTranslateTextOptions(Call& call, const nb::dict& given);
TextOptions ReadSubmitTextOptions(Call& call, const nb::dict& given);
TextOptions ReadScoreTextOptions(Call& call, const nb::dict& given);
TextOptions ReadTokenizeOptions(Call& call, const nb::dict& given);

}  // namespace kbest::python
