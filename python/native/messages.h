// The library's error messages, for a reader who knows only the Python names.
#pragma once

#include <string>
#include <string_view>

namespace kbest::python {

// "BeamStep: padWord is -4" becomes "beam_step: pad_token is -4".
std::string WithPythonNames(std::string_view message);

}  // namespace kbest::python
