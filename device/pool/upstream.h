// What a pool needs from its device. Tests override it to run the GPU's rules on the host.
#pragma once

#include <kbest/event.h>
#include <kbest/stream.h>

#include <cstddef>
#include <functional>

#include "timeline.h"

namespace kbest::detail {

// For tests: while a filter is set, every pool finds its device full whenever the filter returns false.
using AllocationFilter = bool (*)(std::size_t bytes);
void SetAllocationFilter(AllocationFilter filter) noexcept;

class Upstream {
public:
    explicit Upstream(int devID) noexcept : devID_(devID) {}
    virtual ~Upstream() = default;

    int DevID() const noexcept { return devID_; }

    // Gives null when there is no room.
    virtual void* Allocate(std::size_t bytes);
    // Waits for the legacy default stream.
    virtual void Free(void* p) noexcept;
    virtual Timeline TimelineOf(const Stream& stream) { return detail::TimelineOf(devID_, stream); }
    virtual bool Record(Event& event, const Stream& stream) noexcept { return event.Record(devID_, stream); }
    virtual bool HasPassed(const Event& event) noexcept { return event.HasPassed(); }
    virtual void Wait(const Event& event) noexcept { event.Wait(); }
    // See gpu::OnGraphDestroyed.
    virtual void OnGraphDestroyed(const Stream& stream, std::function<void()> done);
    // How many cached bytes are not worth giving back unasked.
    virtual std::size_t CacheBudget();

private:
    int devID_;
};

}  // namespace kbest::detail
