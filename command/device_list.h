// `kbest devices`.
#pragma once

#include <iosfwd>
#include <string>

namespace kbest::command {

// What --device calls it: "cpu" or "cuda:0".
std::string DeviceLabel(int devID);

void ListDevices(std::ostream& out);

}  // namespace kbest::command
