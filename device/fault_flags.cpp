#include "fault_flags.h"

#include <map>
#include <mutex>
#include <span>
#include <thread>
#include <tuple>
#include <utility>

#include "gpu/backend.h"

namespace kbest::detail {
namespace {

constexpr std::size_t kFlagsPerPage = 1024;

// By handle, since a capturing stream does not give its id.
using StreamKey = std::tuple<int, CUstream_st*, std::thread::id>;

StreamKey KeyOf(int devID, CUstream_st* stream) {
    return {devID, stream, gpu::IsPerThreadAlias(stream) ? std::this_thread::get_id() : std::thread::id()};
}

struct Flags {
    std::mutex mutex;
    std::map<StreamKey, int*> byStream;
    std::span<int> spare;
};

Flags& TheFlags() {
    static auto* const flags = new Flags;
    return *flags;
}

}  // namespace

int* HostFaultFlag() {
    thread_local int flag = 0;
    return &flag;
}

int* GPUFaultFlag(int devID, CUstream_st* stream) {
    const DeviceGuard guard(devID);
    Flags& flags = TheFlags();
    const StreamKey key = KeyOf(devID, stream);
    const std::lock_guard lock(flags.mutex);
    if (const auto found = flags.byStream.find(key); found != flags.byStream.end()) return found->second;

    if (flags.spare.empty()) {
        flags.spare = {static_cast<int*>(gpu::AllocateMappedHost(kFlagsPerPage * sizeof(int))),
                       kFlagsPerPage};
    }
    int* const flag = flags.spare.data();
    *flag = 0;
    flags.spare = flags.spare.subspan(1);
    flags.byStream.emplace(key, flag);
    return flag;
}

int TakeHostFault() { return std::exchange(*HostFaultFlag(), 0); }

int TakeGPUFault(int devID, CUstream_st* stream) {
    Flags& flags = TheFlags();
    const std::lock_guard lock(flags.mutex);
    const auto found = flags.byStream.find(KeyOf(devID, stream));
    if (found == flags.byStream.end()) return 0;
    // Another thread's kernel may be running: clearing only a set flag cannot erase its first report.
    volatile int* const flag = found->second;
    const int fault = *flag;
    if (fault != 0) *flag = 0;
    return fault;
}

}  // namespace kbest::detail
