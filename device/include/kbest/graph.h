// Capturing work in a CUDA graph and replaying it, with no CUDA header.
#pragma once

#include <kbest/export.h>
#include <kbest/stream.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

struct CUgraphExec_st;  // NOLINT(readability-identifier-naming): cudaGraphExec_t points to this

namespace KBEST_EXPORT kbest {

class XMem;

// Copies name the same graph. The tensors that it reads and writes must outlive its launches.
class Graph {
public:
    // Records what `enqueue` puts on `stream`, without running it. The stream must not be the legacy default
    // one. If `enqueue` throws, the capture is ended and the exception passed on.
    static Graph Capture(const Stream& stream, const std::function<void()>& enqueue);

    // Enqueues the recorded work on the stream it was captured from.
    void Launch() const { Launch(stream_); }
    // Enqueues it on another stream. Each launch's bad data is reported by the stream that it ran on.
    void Launch(const Stream& stream) const;

    // The number of kernels, copies and fills recorded.
    std::size_t NodeCount() const noexcept { return nodeCount_; }

private:
    Graph() = default;

    Stream stream_;
    std::shared_ptr<CUgraphExec_st> exec_;
    std::size_t nodeCount_ = 0;
    std::uint64_t capture_ = 0;
};

namespace detail {

// Keeps `object` alive until the graph that `stream` is capturing, its copies and their launches are all
// gone.
void KeepForGraph(const Stream& stream, std::shared_ptr<void> object);

// Memory for the graph that `stream` is capturing alone. It is zero at the first launch.
void* NewGraphMemory(XMem& pool, const Stream& stream, std::size_t bytes);

}  // namespace detail

}  // namespace kbest
