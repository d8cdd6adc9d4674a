#include "device_list.h"

#include <kbest/device_label.h>
#include <kbest/devices.h>
#include <omp.h>

#include <ostream>

namespace kbest::command {

void ListDevices(std::ostream& out) {
    const int threads = omp_get_max_threads();
    out << "cpu     " << threads << (threads == 1 ? " thread\n" : " threads\n");
    for (const XDevice& gpu : GDevs.GPUs) {
        const DeviceLimits& limits = gpu.limits;
        out << DeviceLabel(gpu.devID) << "  " << gpu.name << ", sm_" << limits.computeCapability << ", "
            << (gpu.memSize >> 20) << " MiB, " << limits.multiprocessors << " multiprocessors, "
            << (limits.sharedBytesPerBlock >> 10) << " KiB of shared memory a block\n";
    }
    if (GDevs.GetGPUCount() == 0) out << "No GPU: " << GDevs.WhyNoGPU() << '\n';
}

}  // namespace kbest::command
