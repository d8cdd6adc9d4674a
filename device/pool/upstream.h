// What a pool needs from its device. Tests override it to run the GPU's rules on the host.
#pragma once

#include <kbest/stream.h>

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace kbest::detail {

// A sequence of work that runs in order, so that memory can pass along it with no waiting.
struct Lane {
    enum Kind : std::uint8_t {
        kIdle,  // no work is pending: the host, or the memory of a destroyed graph
        kLegacy,
        kStream,
        kCapture
    };
    Kind kind = kIdle;
    std::uint64_t id = 0;       // of the stream or the capture
    std::uintptr_t branch = 0;  // the handle, since one capture can span streams

    auto operator<=>(const Lane&) const = default;
};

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
    // Waits for the device's pending work.
    virtual void Free(void* p) noexcept;
    virtual Lane LaneOf(const Stream& stream);
    // See gpu::OnGraphDestroyed.
    virtual void OnGraphDestroyed(const Stream& stream, std::function<void()> done);
    // How many cached bytes are not worth giving back unasked.
    virtual std::size_t CacheBudget();

private:
    int devID_;
};

}  // namespace kbest::detail
