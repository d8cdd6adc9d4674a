// A point in a stream's work, which can be waited for even after the stream is destroyed.
#pragma once

#include <kbest/stream.h>

#include <cstdint>

struct CUevent_st;  // NOLINT(readability-identifier-naming): cudaEvent_t points to this

namespace kbest::detail {

// One that was never recorded has passed, and makes no call to CUDA. No member disturbs a capture.
class Event {
public:
    Event() = default;
    ~Event();
    Event(const Event&) = delete;
    Event& operator=(const Event&) = delete;

    // Moves to the end of a live stream's work on GPU devID. Returns false, and stays where it was, if the
    // stream is capturing or CUDA refuses.
    bool Record(int devID, const Stream& stream) noexcept;

    [[nodiscard]] bool HasPassed() const noexcept;
    void Wait() const noexcept;
    // Later work on `stream`, which is not capturing, waits for it. The host does not. The next Record
    // must be on that stream, so that a stream which comes twice in a row has nothing to wait for.
    void Precede(int devID, const Stream& stream);

private:
    CUevent_st* handle_ = nullptr;
    std::uint64_t lastStreamId_ = 0;  // unlike a handle, never that of another stream
};

}  // namespace kbest::detail
