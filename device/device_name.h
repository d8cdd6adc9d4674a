// Devices as messages name them.
#pragma once

#include <kbest/error.h>

#include <algorithm>
#include <string>

namespace kbest::detail {

inline std::string DeviceName(int devID) { return devID < 0 ? "the CPU" : MakeMessage("GPU ", devID); }

inline void CheckPoolDevice(const char* caller, int poolDevID, int devID) {
    if (std::max(devID, -1) == poolDevID) return;
    throw InvalidArgument(MakeMessage(caller, ": the pool is on ", DeviceName(poolDevID),
                                      " but the memory is wanted on ", DeviceName(devID)));
}

}  // namespace kbest::detail
