// Python's forms of text, glossaries and tokenisers.
#pragma once

#include <kbest/text.h>

#include <string>
#include <vector>

#include "call.h"

namespace kbest::python {

// A lone surrogate gives bytes that are not UTF-8, which the library then reports for that line alone.
std::string ReadText(const Call& call, nb::handle value, const char* name);
std::vector<std::string> ReadTexts(const Call& call, nb::handle value, const char* name);
nb::str ToStr(std::string_view text);

// A kbest.Glossary, or None for an empty one.
Glossary ReadGlossary(const Call& call, nb::handle value, const char* name);

// From a kbest._tokenizer.Adapter, which must outlive the result. Its functions take the GIL for themselves.
Tokenizer ReadTokenizer(nb::handle adapter);

// A tuple of the fields of kbest.Translation, or None after a cancellation.
nb::object ToPython(const TextResult& result);

// Binds Glossary, TextJob and TextJobSet.
void BindText(nb::module_& module);

}  // namespace kbest::python
