// The library's exceptions as Python's, for a reader who knows only the Python names.
#pragma once

#include <exception>

namespace kbest::python {

// Has the messages of the C++ operator `op` say `python` where they say `cpp`, which may be `op` itself.
void Rename(const char* op, const char* cpp, const char* python);
// Has the messages of `op` read as those of `caller` do by now, since Python reaches it only through that.
void RenameLike(const char* op, const char* caller);
// Rename for the argument of a BadData alone, if its name is also a plain word, as "index" is.
void RenameBadArgument(const char* op, const char* cpp, const char* python);

// For nanobind. An Error that it leaves alone becomes a RuntimeError.
void TranslateError(const std::exception_ptr& thrown, void* payload);

}  // namespace kbest::python
