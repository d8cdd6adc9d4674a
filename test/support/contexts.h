// Calls on streams of their own, and in graphs.
#pragma once

#include <kbest/graph.h>

#include <functional>

#include "support/tensors.h"

namespace kbest::test {

// Captures a call on GPU 0, lets `change` write new inputs, and replays it.
inline void ReplayAfter(const std::function<void(const Context&)>& call,
                        const std::function<void()>& change) {
    const Context context{.stream = Stream::Create(0)};
    Context{}.Synchronize();
    const Graph graph = Graph::Capture(context.stream, [&] { call(context); });
    change();
    Context{}.Synchronize();
    graph.Launch();
    context.Synchronize();
}

// Runs `call` on a stream of its own, with poisoned scratch between guards, and on a GPU as a graph that is
// replayed twice.
inline void RunInOwnContext(int devID, std::size_t scratchBytes,
                            const std::function<void(const Context&)>& call) {
    const GuardedMemory scratch(devID, scratchBytes);
    Context{}.Synchronize();
    const Context context{
        .stream = Stream::Create(devID), .scratch = scratch.Data(), .scratchBytes = scratchBytes};
    if (devID < 0) {
        call(context);
    } else {
        const Graph graph = Graph::Capture(context.stream, [&] { call(context); });
        graph.Launch();
        graph.Launch();
    }
    context.Synchronize();
    EXPECT_TRUE(scratch.GuardsAreIntact());
}

}  // namespace kbest::test
