#include <kbest/error.h>
#include <kbest/fault_record.h>
#include <kbest/graph.h>
#include <kbest/xmem.h>

#include "gpu/backend.h"
#include "pool/parked.h"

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
    const auto record = [&] {
        graph.capture_ = gpu::CaptureId(stream.Handle()).value();
        enqueue();
    };
    graph.exec_ = gpu::Capture(stream.Handle(), record, graph.nodeCount_);
    return graph;
}

void Graph::Launch(const Stream& stream) const {
    const DeviceGuard guard(stream_.DevID());
    detail::ForwardGraphFaults(capture_, stream_.DevID(), stream);
    gpu::LaunchGraph(exec_.get(), stream.HandleFor(stream_.DevID()));
}

void detail::KeepForGraph(const Stream& stream, std::shared_ptr<void> object) {
    const DeviceGuard guard(stream.DevID());
    gpu::OnGraphDestroyed(stream.Handle(),
                          [objects = Objects{std::move(object)}]() mutable { Park(objects); });
}

void* detail::NewGraphMemory(XMem& pool, const Stream& stream, std::size_t bytes) {
    // On a stream of its own: the capture's would hand out what its earlier kernels use as scratch.
    const int devID = stream.DevID();
    const DeviceGuard guard(devID);
    const std::shared_ptr<void> memory = pool.AllocShared(bytes, Stream::Create(devID));
    gpu::ZeroNow(memory.get(), bytes);
    KeepForGraph(stream, memory);
    return memory.get();
}

}  // namespace kbest
