#include <kbest/error.h>
#include <kbest/graph.h>

#include "gpu/backend.h"

namespace kbest {

Graph Graph::Capture(const Stream& stream, const std::function<void()>& enqueue) {
    if (stream.Handle() == nullptr) {
        throw InvalidArgument(
            "Graph::Capture: the default stream cannot be captured; use Stream::Create on a GPU");
    }
    if (stream.IsCapturing()) throw InvalidArgument("Graph::Capture: the stream is capturing already");

    const DeviceGuard guard(stream.DevID());
    Graph graph;
    graph.stream_ = stream;
    gpu::BeginCapture(stream.Handle());
    try {
        enqueue();
    } catch (...) {
        gpu::AbandonCapture(stream.Handle());
        throw;
    }
    graph.exec_.reset(gpu::EndCapture(stream.Handle(), graph.nodeCount_), gpu::DestroyGraph);
    return graph;
}

void Graph::Launch(const Stream& stream) const {
    const DeviceGuard guard(stream_.DevID());
    gpu::LaunchGraph(exec_.get(), stream.HandleFor(stream_.DevID()));
}

}  // namespace kbest
