// `kbest devices`.
#pragma once

#include <iosfwd>

namespace kbest::command {

void ListDevices(std::ostream& out);

}  // namespace kbest::command
