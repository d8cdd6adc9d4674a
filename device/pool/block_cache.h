// The allocator under XMem: released blocks wait, by lane and size, for the next request like theirs.
//
// Giving a block back never calls CUDA. So it is safe during a capture, at exit, and after the block's stream
// is destroyed, none of which cudaFreeAsync allows.
#pragma once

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
using FreeBlocks = std::multimap<std::pair<Lane, std::size_t>, PoolBlock*>;

struct PoolBlock {
    void* data = nullptr;
    std::size_t size = 0;
    bool heldByGraph = false;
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
    void Give(PoolBlock* block) noexcept;
    // Take, with the Give left to the last owner.
    std::shared_ptr<void> TakeShared(std::size_t bytes, const Stream& stream);

    Lane LaneOf(const Stream& stream) { return upstream_->LaneOf(stream); }
    void SetCap(std::size_t bytes);
    std::size_t Cap() const;
    void Trim(std::size_t keepBytes) noexcept;
    XMemStats Stats() const;

private:
    PoolBlock* Grow(std::size_t bytes, const Lane& lane);
    std::size_t Reserve(std::size_t bytes, bool exact);
    void HoldForGraph(PoolBlock* block, const Stream& stream);
    void EndHold(PoolBlock* block) noexcept;
    void Free(const Blocks& blocks) noexcept;

    // These need the lock.
    PoolBlock* Reuse(std::size_t bytes, const Lane& lane);
    std::size_t BlockSize(std::size_t bytes) const;
    void Cache(PoolBlock* block) noexcept;
    Blocks Evict(std::size_t keepBytes) noexcept;
    std::size_t CachedBytes() const { return stats_.reservedBytes - stats_.usedBytes; }
    void CountRequest();

    const std::unique_ptr<Upstream> upstream_;
    // Never held during a call to the GPU, so a slow allocation holds up no warm one.
    mutable std::mutex mutex_;
    Blocks taken_;
    Blocks released_;  // the longest unused first
    FreeBlocks free_;  // the same, by lane and size
    XMemStats stats_;
    std::size_t cap_ = 0;
};

}  // namespace kbest::detail
