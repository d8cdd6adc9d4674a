// The parts of kbest._native. Its functions take their arguments by position, and the options as a dict.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <utility>

namespace kbest::python {

void BindSelection(nanobind::module_& module);
void BindDecoding(nanobind::module_& module);
void BindFolds(nanobind::module_& module);
void BindBeamSearch(nanobind::module_& module);
void BindTranslator(nanobind::module_& module);
void BindBorrowedDecoder(nanobind::module_& module);
void BindCommand(nanobind::module_& module);
void BindXla(nanobind::module_& module);

// Defines a function whose arguments may all be None, so that we are the ones to say what is wrong with one.
template <class Scope, class Result, class... Parameters>
void Define(Scope& scope, const char* name, Result (*function)(Parameters...)) {
    [&]<std::size_t... kPlaces>(std::index_sequence<kPlaces...>) {
        scope.def(name, function, (static_cast<void>(kPlaces), nanobind::arg().none())...);
    }
    (std::index_sequence_for<Parameters...>{});
}

}  // namespace kbest::python
