// What AllocBuf has handed out of one pool, by thread.
#pragma once

#include <kbest/fork.h>
#include <kbest/stream.h>

#include <cstddef>
#include <map>
#include <memory>
#include <thread>
#include <vector>

namespace kbest::detail {

struct Buf {
    CUstream_st* stream = nullptr;
    std::size_t bytes = 0;
    std::shared_ptr<void> memory;
    bool pinned = false;
};

class BufStacks : public std::enable_shared_from_this<BufStacks> {
public:
    // The calling thread's pieces on all streams, in the order of allocation. Only that thread touches them.
    std::vector<Buf>& Mine();
    // Drops the stacks of a thread that is exiting.
    void Forget();

private:
    ForkSafeMutex mutex_;
    std::map<std::thread::id, std::vector<Buf>> byThread_;
};

}  // namespace kbest::detail
