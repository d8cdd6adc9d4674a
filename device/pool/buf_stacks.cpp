#include "pool/buf_stacks.h"

#include <kbest/error.h>

#include <algorithm>
#include <iterator>

namespace kbest::detail {
namespace {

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

}  // namespace

std::vector<BufStacks::Buf>& BufStacks::Mine() {
    const std::lock_guard lock(mutex_);
    const auto [entry, isNew] = byThread_.try_emplace(std::this_thread::get_id());
    if (isNew) ForgetAtThreadExit(weak_from_this());
    return entry->second;
}

void BufStacks::Push(CUstream_st* stream, std::size_t bytes, std::shared_ptr<void> memory) {
    Mine().push_back({.stream = stream, .bytes = bytes, .memory = std::move(memory)});
}

void BufStacks::Pop(CUstream_st* stream, std::size_t bytes) {
    std::vector<Buf>& bufs = Mine();
    const auto top =
        std::find_if(bufs.rbegin(), bufs.rend(), [&](const Buf& b) { return b.stream == stream; });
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

std::size_t BufStacks::UsedBytes() {
    std::size_t bytes = 0;
    for (const Buf& buf : Mine()) bytes += buf.bytes;
    return bytes;
}

void BufStacks::SetPin() {
    for (Buf& buf : Mine()) buf.pinned = true;
}

void BufStacks::BackToPin() {
    std::erase_if(Mine(), [](const Buf& buf) { return !buf.pinned; });
}

void BufStacks::Clear() { Mine().clear(); }

void BufStacks::Forget() {
    const std::lock_guard lock(mutex_);
    byThread_.erase(std::this_thread::get_id());
}

}  // namespace kbest::detail
