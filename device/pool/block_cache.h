// The allocator under XMem: released blocks wait, by timeline and size, for the next request like theirs.
//
// Giving a block back needs nothing of CUDA. So it is safe during a capture, at exit, and after the block's
// stream is destroyed, none of which cudaFreeAsync allows.
//
// A block's work must end before the block is freed, or passed to another timeline. cudaDeviceSynchronize
// cannot see to that: it would invalidate every capture in the process. So a block whose stream is known to
// be alive gets an event when it is given back, and the legacy stream is waited for by name. That leaves a
// piece on a borrowed stream, whose handle may dangle by then. It never changes timelines, and cudaFree's own
// wait covers it.
#pragma once

#include <kbest/fork.h>
#include <kbest/xmem.h>

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "pool/upstream.h"

namespace kbest::detail {

// Blocks move between lists by splicing, which cannot throw.
using Blocks = std::list<PoolBlock>;
using FreeBlocks = std::multimap<std::pair<Timeline, std::size_t>, PoolBlock*>;

struct PoolBlock {
    void* data = nullptr;
    std::size_t size = 0;
    bool heldByGraph = false;
    Event lastUse;
    bool knowsLastUse = false;            // whether `lastUse` was recorded when the block was last given back
    std::uint64_t streamsAtRelease = 0;   // how many the pool had seen by then
    std::uint64_t requestsAtRelease = 0;  // and how many it had served
    // Its entry among the free blocks: held here while it is taken, so that giving it back cannot throw.
    FreeBlocks::node_type node;
    FreeBlocks::iterator position;  // while `node` is empty
    Blocks::iterator self;
};

// Rounds up to kMemAlignment, or down where that would overflow: no such request can be met anyway.
std::size_t AlignSize(std::size_t bytes);

class BlockCache : public std::enable_shared_from_this<BlockCache> {
public:
    explicit BlockCache(std::unique_ptr<Upstream> upstream) : upstream_(std::move(upstream)) {}
    ~BlockCache();
    BlockCache(const BlockCache&) = delete;
    BlockCache& operator=(const BlockCache&) = delete;

    // `bytes` is at least 1. The caller keeps this object alive until it gives the block back.
    PoolBlock* Take(std::size_t bytes, const Stream& stream);
    // `stream` is the one it was taken on if that is known to be alive, and else null.
    void Give(PoolBlock* block, const Stream* stream) noexcept;
    // Take, with the Give left to the last owner.
    std::shared_ptr<void> TakeShared(std::size_t bytes, const Stream& stream);

    Timeline TimelineOf(const Stream& stream) { return upstream_->TimelineOf(stream); }
    void SetCap(std::size_t bytes);
    std::size_t Cap() const;
    void Trim(std::size_t keepBytes) noexcept;
    XMemStats Stats() const;

private:
    void DropParkedMemory() noexcept;
    void RecoverFromBygoneStreams();
    PoolBlock* Grow(std::size_t bytes, const Timeline& timeline);
    std::size_t Reserve(std::size_t bytes, bool exact);
    void HoldForGraph(PoolBlock* block, const Stream& stream);
    void EndHold(PoolBlock* block) noexcept;
    void Free(const Blocks& blocks) noexcept;
    PoolBlock* Reuse(std::size_t bytes, const Timeline& timeline);

    // These need the lock.
    std::size_t BlockSize(std::size_t bytes) const;
    void Cache(PoolBlock* block) noexcept;
    void MakeIdle(PoolBlock* block) noexcept;
    Blocks Evict(std::size_t keepBytes) noexcept;
    void EvictStale(Blocks& evicted) noexcept;
    void Evict(PoolBlock* block, Blocks& evicted) noexcept;
    std::size_t CachedBytes() const { return stats_.reservedBytes - stats_.usedBytes; }
    void CountRequest();

    const std::unique_ptr<Upstream> upstream_;
    // Never held while allocating, freeing or waiting, so a slow request holds up no warm one.
    mutable ForkSafeMutex mutex_;
    std::uint64_t newestStream_ = 0;  // ids rise
    std::uint64_t streamsSeen_ = 0;
    std::uint64_t streamsAtRecovery_ = 0;
    Blocks taken_;
    Blocks released_;  // the longest unused first
    FreeBlocks free_;  // the same, by timeline and size
    XMemStats stats_;
    std::size_t cap_ = 0;
};

}  // namespace kbest::detail
