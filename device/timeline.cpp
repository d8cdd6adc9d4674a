#include "timeline.h"

#include "gpu/backend.h"

namespace kbest::detail {

Timeline TimelineOf(int devID, const Stream& stream) {
    if (devID < 0) return {};
    CUstream_st* const handle = stream.HandleFor(devID);
    const bool isPerThread = gpu::IsPerThreadAlias(handle);
    // Only the aliases depend on the current device.
    const DeviceGuard guard(handle == nullptr || isPerThread ? devID : -1);
    if (handle == nullptr) {
        // Each green context has a legacy stream of its own.
        const std::uint64_t id = gpu::LegacyStreamId();
        return {Timeline::kLegacy, id, id};
    }
    thread_local const char thisThread = 0;
    const auto place =
        reinterpret_cast<std::uintptr_t>(isPerThread ? static_cast<const void*>(&thisThread) : handle);
    if (const auto capture = gpu::CaptureId(handle)) return {Timeline::kCapture, place, *capture};
    return {Timeline::kStream, place, gpu::StreamId(handle)};
}

}  // namespace kbest::detail
