// A CUDA stream, owned or borrowed, with no CUDA header.
#pragma once

#include <kbest/export.h>

#include <memory>

struct CUstream_st;  // NOLINT(readability-identifier-naming): cudaStream_t points to this

namespace KBEST_EXPORT kbest {

// Copies name the same stream. An owned one is destroyed with its last copy.
// Work on the CPU is done when its call returns, whatever stream it was given.
class Stream {
public:
    // The legacy default stream of whichever GPU the work is on.
    Stream() = default;

    // A new, owned, non-blocking stream. For the CPU it gives Stream().
    static Stream Create(int devID);
    // The caller's stream on GPU devID; null, cudaStreamLegacy and cudaStreamPerThread work too. It must be
    // alive during each call that is given it, but not when memory allocated on it is released.
    static Stream Borrow(int devID, CUstream_st* handle);

    // The cudaStream_t. It is null for the legacy default stream.
    CUstream_st* Handle() const noexcept { return handle_; }
    // The stream's GPU, or -1 for Stream().
    int DevID() const noexcept { return devID_; }
    bool IsOwned() const noexcept { return owner_ != nullptr; }
    bool IsCapturing() const;

    // Handle(), for work on devID. Throws InvalidArgument if the stream belongs to another GPU.
    CUstream_st* HandleFor(int devID) const {
        if (devID >= 0 && devID_ >= 0 && devID != devID_) ThrowWrongDevice(devID);
        return handle_;
    }

    // Waits for the work enqueued so far. Stream() waits on every GPU that kbest has used.
    void Synchronize() const;
    // Makes later work on this stream wait for what is on `other` now. The host does not wait.
    void WaitFor(const Stream& other) const;

private:
    [[noreturn]] void ThrowWrongDevice(int devID) const;

    CUstream_st* handle_ = nullptr;
    int devID_ = -1;
    std::shared_ptr<CUstream_st> owner_;
};

}  // namespace kbest
