#include <kbest/context.h>
#include <kbest/error.h>
#include <kbest/xmem.h>

#include <bit>

#include "pool/xmem_state.h"

namespace kbest {
namespace {

// On the host, pages that are never touched cost nothing, and new ones cost more than most work on them. So
// calls whose sizes vary, like the steps of a shrinking batch, are made to share a few blocks.
std::size_t HostBlockBytes(std::size_t bytes) {
    constexpr std::size_t kLeastRounded = std::size_t{1} << 18;
    constexpr std::size_t kMostRounded = std::size_t{1} << 28;
    return bytes > kLeastRounded && bytes < kMostRounded ? std::bit_ceil(bytes) : bytes;
}

}  // namespace

Scratch::Scratch(XMem& mem, std::size_t bytes, const Stream& stream)
    : Scratch({.stream = stream, .mem = &mem}, mem.devID, bytes, "Scratch") {}

Scratch::Scratch(const Context& context, int devID, std::size_t bytes, const char* caller) : size_(bytes) {
    if (bytes == 0) return;
    if (context.scratch == nullptr) {
        stream_ = context.stream;
        try {
            cache_ = context.GetMem(devID).state_->cache;
            block_ = cache_->Take(devID < 0 && cache_->Cap() == 0 ? HostBlockBytes(bytes) : bytes, stream_);
        } catch (const OutOfMemory& error) {
            throw OutOfMemory(MakeMessage(caller, ": no scratch: ", error.what()));
        }
        data_ = block_->data;
        return;
    }
    if (context.scratchBytes < bytes) {
        throw InvalidArgument(MakeMessage(caller, ": it needs ", bytes,
                                          " bytes of scratch but the context has only ",
                                          context.scratchBytes));
    }
    if (const std::size_t excess = reinterpret_cast<std::uintptr_t>(context.scratch) % kMemAlignment) {
        throw InvalidArgument(MakeMessage(caller, ": the context's scratch starts ", excess,
                                          " bytes past a multiple of ", kMemAlignment,
                                          " but must start at one"));
    }
    data_ = context.scratch;
}

Scratch::~Scratch() {
    if (block_ != nullptr) cache_->Give(block_, &stream_);
}

}  // namespace kbest
