// The C functions that are not operators.
#include <kbest/c_api.h>
#include <kbest/devices.h>

#include "arguments.h"

using kbest::GDevs;
using kbest::capi::Arguments;
using kbest::capi::Guarded;

static_assert(KBEST_VERSION_NUMBER == 10000 * KBEST_MAJOR + 100 * KBEST_MINOR + KBEST_PATCH,
              "c_api.h and CMakeLists.txt must state the same version");

int32_t kbest_version_number() { return KBEST_VERSION_NUMBER; }

const char* kbest_version_string() { return KBEST_VERSION; }

int32_t kbest_gpu_count() {
    int count = 0;
    Guarded(__func__, [&](const Arguments&) { count = GDevs.GetGPUCount(); });
    return count;
}

kbest_status kbest_synchronize(int32_t device, const kbest_context* context) {
    return Guarded(__func__, [&](const Arguments& arguments) {
        GDevs.CheckDevice(device, arguments.Function());
        const kbest::Context known = arguments.ContextOn(device, context);
        if (device >= 0) known.Synchronize();
    });
}

kbest_status kbest_trim(int32_t device) {
    return Guarded(__func__, [&](const Arguments& arguments) {
        GDevs.CheckDevice(device, arguments.Function());
        kbest::GMems.GetMem(device)->Trim();
    });
}

kbest_status kbest_set_memory_cap(int32_t device, size_t bytes) {
    return Guarded(__func__, [&](const Arguments& arguments) {
        GDevs.CheckDevice(device, arguments.Function());
        kbest::GMems.GetMem(device)->SetCap(bytes);
    });
}
