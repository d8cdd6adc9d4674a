#include <kbest/event.h>

#include "gpu/backend.h"

namespace kbest::detail {

Event::~Event() {
    if (handle_ != nullptr) gpu::DestroyEvent(handle_);
}

bool Event::Record(int devID, const Stream& stream) noexcept {
    return gpu::RecordEvent(devID, handle_, stream.Handle());
}

bool Event::HasPassed() const noexcept { return handle_ == nullptr || gpu::HasPassed(handle_); }

void Event::Wait() const noexcept {
    if (handle_ != nullptr) gpu::Wait(handle_);
}

void Event::Precede(int devID, const Stream& stream) {
    const DeviceGuard guard(devID);
    CUstream_st* const handle = stream.HandleFor(devID);
    const std::uint64_t id = gpu::StreamId(handle);
    if (handle_ != nullptr && id != lastStreamId_) gpu::WaitFor(handle, handle_);
    lastStreamId_ = id;
}

}  // namespace kbest::detail
