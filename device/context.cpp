#include <kbest/context.h>
#include <kbest/devices.h>
#include <kbest/error.h>

#include "device_name.h"
#include "fault_flags.h"
#include "used_gpus.h"

namespace kbest {
namespace {

std::string DescribeFault(int fault) {
    switch (fault) {
        case kFaultRowLength:
            return "a row length was outside [0, n], and was clamped to that range";
        case kFaultIndex:
            return "an index or a word was outside [0, n), where n is the size of its axis";
        case kFaultScore:
            return "a logit or a beam's score was NaN or +inf, or a row to sample from was all -inf";
        case kFaultSetting:
            return "a row's temperature, top-k, top-p or min-p was out of range";
        default:
            return MakeMessage("fault code ", fault);
    }
}

void ThrowIfFault(int fault) {
    if (fault == 0) return;
    throw InvalidArgument(
        MakeMessage("Synchronize: an earlier operator met bad data: ", DescribeFault(fault)));
}

}  // namespace

XMem& Context::GetMem(int devID) const {
    if (mem == nullptr) return *GMems.GetMem(devID);
    detail::CheckPoolDevice("Context", mem->devID, devID);
    return *mem;
}

int* Context::GetFaultFlag(int devID) const {
    if (devID < 0) return detail::HostFaultFlag();
    GDevs.CheckDevice(devID, "GetFaultFlag");
    return detail::GPUFaultFlag(devID, stream.HandleFor(devID));
}

void Context::Synchronize() const {
    stream.Synchronize();
    ThrowIfFault(detail::TakeHostFault());
    for (const int devID : detail::UsedGPUs()) {
        if (stream.DevID() < 0 || stream.DevID() == devID) {
            ThrowIfFault(detail::TakeGPUFault(devID, stream.Handle()));
        }
    }
}

}  // namespace kbest
