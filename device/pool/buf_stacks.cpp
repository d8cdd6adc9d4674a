// XMem's scratch stacks: AllocBuf and its family.
#include "pool/buf_stacks.h"

#include <algorithm>
#include <bit>
#include <iterator>

#include "device_name.h"
#include "pool/xmem_state.h"

namespace kbest {
namespace {

using detail::Buf;
using detail::BufStacks;

// A global's destructor can run after the main thread's ThreadExit, and must then leave it alone.
thread_local bool threadHasExited = false;

// Releases a thread's stacks when it exits, before its id can go to another thread.
struct ThreadExit {
    ~ThreadExit() {
        threadHasExited = true;
        for (const auto& pool : pools) {
            if (const auto stacks = pool.lock()) stacks->Forget();
        }
    }

    std::vector<std::weak_ptr<BufStacks>> pools;
};

void ForgetAtThreadExit(std::weak_ptr<BufStacks> stacks) {
    if (threadHasExited) return;
    thread_local ThreadExit atExit;
    std::erase_if(atExit.pools, [](const auto& pool) { return pool.expired(); });
    atExit.pools.push_back(std::move(stacks));
}

// Host work has no streams, so it has one stack for each thread.
CUstream_st* StackOf(const Stream& stream, int devID) {
    return devID < 0 ? nullptr : stream.HandleFor(devID);
}

}  // namespace

std::vector<Buf>& BufStacks::Mine() {
    const std::lock_guard lock(mutex_);
    const auto [entry, isNew] = byThread_.try_emplace(std::this_thread::get_id());
    if (isNew) ForgetAtThreadExit(weak_from_this());
    return entry->second;
}

void BufStacks::Forget() {
    const std::lock_guard lock(mutex_);
    byThread_.erase(std::this_thread::get_id());
}

void* XMem::AllocBuf(int myDevID, MTYPE bytes, int pitch, const Stream& stream) {
    detail::CheckPoolDevice("AllocBuf", state_->devID, myDevID);
    const auto alignment = static_cast<std::size_t>(pitch);
    if (pitch < 1 || !std::has_single_bit(alignment)) {
        throw InvalidArgument(MakeMessage("AllocBuf: pitch is ", pitch, " but must be a power of two"));
    }
    std::shared_ptr<void> memory;
    void* p = nullptr;
    if (bytes != 0) {
        const std::size_t slack = alignment - std::min(alignment, kMemAlignment);
        std::size_t size = std::max(bytes, bytes + slack);  // an overflow stays too large
        memory = state_->cache->TakeShared(size, stream);
        p = memory.get();
        std::align(alignment, bytes, p, size);
    }
    state_->bufs->Mine().push_back({StackOf(stream, myDevID), bytes, std::move(memory)});
    return p;
}

void XMem::ReleaseBuf(int myDevID, MTYPE bytes, int /*pitch*/, const Stream& stream) {
    detail::CheckPoolDevice("ReleaseBuf", state_->devID, myDevID);
    std::vector<Buf>& bufs = state_->bufs->Mine();
    const auto top = std::ranges::find(bufs.rbegin(), bufs.rend(), StackOf(stream, myDevID), &Buf::stream);
    if (top == bufs.rend()) {
        throw InvalidArgument(MakeMessage(
            "ReleaseBuf: ", bytes, " bytes were released but this thread's stack on the stream is empty"));
    }
    if (top->bytes != bytes) {
        throw InvalidArgument(MakeMessage("ReleaseBuf: ", bytes,
                                          " bytes were released but the top of the stack has ", top->bytes,
                                          "; release in reverse order"));
    }
    bufs.erase(std::next(top).base());
}

MTYPE XMem::GetBufUsed() const {
    MTYPE bytes = 0;
    for (const Buf& buf : state_->bufs->Mine()) bytes += buf.bytes;
    return bytes;
}

void XMem::SetPinBuf() {
    for (Buf& buf : state_->bufs->Mine()) buf.pinned = true;
}

void XMem::BackToPinBuf() {
    std::erase_if(state_->bufs->Mine(), [](const Buf& buf) { return !buf.pinned; });
}

void XMem::ClearBuf() { state_->bufs->Mine().clear(); }

}  // namespace kbest
