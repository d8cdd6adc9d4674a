// A GPU's work, written down once and enqueued many times, with no stream capture.
//
// While any stream is captured, another thread's cudaDeviceSynchronize fails. So a library that shares a
// process must not capture. A recording builds its graphs node by node instead.
#pragma once

#include <kbest/stream.h>

#include <functional>
#include <memory>

namespace kbest::detail {

class Recording {
public:
    // Writes down the kernels, copies and fills that `enqueue` puts on `stream` from this thread, and runs
    // none of them. `enqueue` must not wait for the stream, and the memory that its work uses must outlive
    // the replays. The stream's GPU is current.
    Recording(const Stream& stream, const std::function<void()>& enqueue);
    ~Recording();  // does not wait
    Recording(Recording&& other) noexcept;
    Recording& operator=(Recording&& other) noexcept;

    // Enqueues that work. Each long run of kernels is one graph, in which they keep their early starts.
    void Replay() const;

private:
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

// For work that cannot be a node of a graph, such as a call of cuBLAS. It calls `work` now, unless the thread
// is recording `stream`. Then each replay calls a copy of it, so it must capture by value.
void EnqueueOrRecord(CUstream_st* stream, const std::function<void()>& work);

}  // namespace kbest::detail
