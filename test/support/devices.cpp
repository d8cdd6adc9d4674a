#include "support/devices.h"

#include <kbest/devices.h>

#include <cstdlib>
#include <string_view>

namespace kbest::test {

bool HasGpu() { return GDevs.GetGPUCount() > 0; }

bool GpuIsRequired() {
    const char* value = std::getenv("KBEST_REQUIRE_GPU");  // NOLINT(concurrency-mt-unsafe)
    return value != nullptr && std::string_view(value) == "1";
}

}  // namespace kbest::test
