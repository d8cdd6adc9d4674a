// A RAFT handle that works on a call's stream and in its scratch, so that a graph holds no allocation.
#pragma once

#include <raft/core/resource/cuda_stream.hpp>
#include <raft/core/resource/device_memory_resource.hpp>
#include <rmm/mr/callback_memory_resource.hpp>

#include "contender.h"

namespace kbest::bench {

class RaftHandle {
public:
    // RAFT allocates as it goes, so this is a generous bound.
    static std::size_t ScratchBytes(const Call& call) {
        return call.InputItems() * 4 + call.OutputItems() * 32 + (std::size_t{64} << 20);
    }

    // Valid until the next call. One handle serves all calls, as it caches RAFT's launch settings.
    static const raft::resources& For(const Call& call) {
        static auto* const handle = new RaftHandle;  // never destroyed: CUDA may be gone by then
        handle->cursor_ = ScratchCursor(call.scratch);
        handle->capacity_ = call.scratchBytes;
        raft::resource::set_cuda_stream(handle->resources_, cuda::stream_ref{call.stream});
        return handle->resources_;
    }

private:
    RaftHandle() {
        const auto allocate = [this](std::size_t bytes, cuda::stream_ref, void*) -> void* {
            std::byte* piece = cursor_.Take<std::byte>(bytes);
            if (cursor_.Used() > capacity_)
                throw std::runtime_error("RAFT needs more scratch than it was given");
            return piece;
        };
        const auto release = [](void*, std::size_t, cuda::stream_ref, void*) {};
        raft::resource::set_workspace_resource(
            resources_, raft::mr::device_resource{rmm::mr::callback_memory_resource(allocate, release)},
            /*allocation_limit=*/SIZE_MAX / 2);
    }

    raft::resources resources_;
    ScratchCursor cursor_{nullptr};
    std::size_t capacity_ = 0;
};

}  // namespace kbest::bench
