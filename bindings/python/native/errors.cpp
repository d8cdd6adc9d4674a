#include "errors.h"

#include <kbest/error.h>
#include <nanobind/nanobind.h>

#include <algorithm>
#include <map>
#include <string>
#include <string_view>

namespace kbest::python {
namespace {

namespace nb = nanobind;

// Python's names, by operator and C++ name.
using Names = std::map<std::pair<std::string_view, std::string_view>, std::string_view>;
Names everywhere;
Names asBadArgument;

std::string_view Find(const Names& names, const Names::key_type& key, std::string_view otherwise) {
    const auto found = names.find(key);
    return found != names.end() ? found->second : otherwise;
}

// "BeamStep: padWord is -4" becomes "beam_step: pad_token is -4".
std::string WithPythonNames(std::string_view message) {
    const std::string_view op = message.substr(0, message.find(':'));
    std::string result;
    while (!message.empty()) {
        // A quote ends no word, so a string of the caller's stays as it was given.
        const std::string_view word =
            message.substr(0, std::max<std::size_t>(message.find_first_of(" :,;.[("), 1));
        result += Find(everywhere, {op, word}, word);
        message.remove_prefix(word.size());
    }
    return result;
}

// A message may quote a file's name or contents, which need not be UTF-8. Formatting replaces what is not.
void Raise(PyObject* type, const std::string& message) { PyErr_Format(type, "%s", message.c_str()); }

void RaiseBadData(const BadData& error) {
    const char* const op = error.Operator();
    const std::string_view usual = Find(everywhere, {op, error.Argument()}, error.Argument());
    const std::string argument(Find(asBadArgument, {op, error.Argument()}, usual));
    std::string message = WithPythonNames(error.what());
    message.replace(message.find(usual), usual.size(), argument);
    const nb::object type = nb::module_::import_("kbest._errors").attr("BadDataError");
    const nb::object raised = type(message.c_str(), WithPythonNames(op).c_str(), argument.c_str(),
                                   static_cast<int>(error.Kind()), error.Row());
    PyErr_SetObject(type.ptr(), raised.ptr());
}

}  // namespace

void Rename(const char* op, const char* cpp, const char* python) {
    everywhere.try_emplace({op, cpp}, python);
}

void RenameLike(const char* op, const char* caller) {
    for (const auto& [key, python] : Names(everywhere)) {
        if (key.first == caller) everywhere.try_emplace({op, key.second == caller ? op : key.second}, python);
    }
}

void RenameBadArgument(const char* op, const char* cpp, const char* python) {
    asBadArgument.try_emplace({op, cpp}, python);
}

void TranslateError(const std::exception_ptr& thrown, void* /*payload*/) {
    try {
        std::rethrow_exception(thrown);
    } catch (const BadData& error) {
        RaiseBadData(error);
    } catch (const InvalidArgument& error) {
        Raise(PyExc_ValueError, WithPythonNames(error.what()));
    } catch (const IOError& error) {
        Raise(PyExc_OSError, error.what());
    } catch (const OutOfMemory& error) {
        Raise(PyExc_MemoryError, error.what());
    }
}

}  // namespace kbest::python
