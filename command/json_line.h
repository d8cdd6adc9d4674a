// A line's translation, as one line of JSON.
#pragma once

#include <kbest/text.h>

#include <string>

#include "line_reader.h"

namespace kbest::command {

std::string JsonLine(const Line& line, const TextResult& result);

}  // namespace kbest::command
