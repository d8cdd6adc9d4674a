// A GPU's work, written down once and enqueued many times, with no stream capture.
//
// While any stream is captured, another thread's cudaDeviceSynchronize fails. So a library that shares a
// process must not capture. A recording builds its graphs node by node instead.
#pragma once

#include <kbest/stream.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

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

    // How many graphs a replay launches.
    [[nodiscard]] int GraphCount() const;

private:
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

// One start of a kernel, as Launch has worked it out.
struct KernelCall {
    const char* what;  // for messages
    const void* kernel;
    unsigned clusters;
    unsigned clusterSize;
    unsigned threads;
    std::size_t sharedBytes;
    bool startsEarly;
    void** arguments;  // the address of each
    std::span<const std::size_t> argumentBytes;
};

// What takes the work while a Recording is being made. It keeps copies.
class Recorder {
public:
    // Null unless this thread is recording `stream`.
    static Recorder* Of(CUstream_st* stream) {
        return current != nullptr && current->stream_ == stream ? current : nullptr;
    }

    Recorder(const Recorder&) = delete;
    Recorder& operator=(const Recorder&) = delete;

    // They are virtual so that a program's own use of Launch needs none of the library's hidden names.
    virtual void AddKernel(const KernelCall& call) = 0;
    virtual void AddWork(std::function<void()> work) = 0;

protected:
    explicit Recorder(CUstream_st* stream) : stream_(stream), outer_(current) { current = this; }
    ~Recorder() { current = outer_; }

private:
    static inline constinit thread_local Recorder* current = nullptr;

    CUstream_st* stream_;
    Recorder* outer_;
};

// For work that cannot be a node of a graph, such as a call of cuBLAS. It calls `work` now, unless the thread
// is recording `stream`. Then each replay calls a copy of it, so it must capture by value.
template <class Work>
void EnqueueOrRecord(CUstream_st* stream, const Work& work) {
    if (Recorder* const recorder = Recorder::Of(stream)) return recorder->AddWork(work);
    work();
}

}  // namespace kbest::detail
