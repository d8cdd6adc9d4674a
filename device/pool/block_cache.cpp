#include "pool/block_cache.h"

#include <kbest/error.h>
#include <kbest/log.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "device_name.h"

namespace kbest::detail {
namespace {

// Sizes round up to one of 8 steps per doubling, so that a slowly growing request seldom needs a new block.
constexpr std::size_t kSizeSteps = 8;
constexpr std::size_t kLargestRequest = std::numeric_limits<std::size_t>::max() / 4;

using CacheList = std::list<std::shared_ptr<BlockCache>>;

// A graph's callback must not call CUDA, so it cannot drop what may be the last reference to a cache.
// It leaves the reference here for the next slow path. Destructors come here too, so nothing allocates.
class ParkedCaches {
public:
    static ParkedCaches& Get() noexcept {
        alignas(ParkedCaches) static std::byte storage[sizeof(ParkedCaches)];
        static auto* const parked = new (storage) ParkedCaches;  // never destroyed
        return *parked;
    }
    void Park(CacheList& caches) noexcept {
        const std::lock_guard lock(mutex_);
        caches_.splice(caches_.end(), caches);
    }
    void Drop() noexcept {
        CacheList dropped;
        const std::lock_guard lock(mutex_);
        dropped.swap(caches_);
    }

private:
    std::mutex mutex_;
    CacheList caches_;
};

std::size_t RoundUp(std::size_t bytes, std::size_t step) { return (bytes + step - 1) & ~(step - 1); }

}  // namespace

std::size_t AlignSize(std::size_t bytes) {
    return RoundUp(std::min(bytes, std::numeric_limits<std::size_t>::max() - kMemAlignment), kMemAlignment);
}

BlockCache::~BlockCache() { Free(Evict(0)); }

PoolBlock* BlockCache::Take(std::size_t bytes, const Stream& stream) {
    const Lane lane = upstream_->LaneOf(stream);
    PoolBlock* block = nullptr;
    {
        const std::lock_guard lock(mutex_);
        block = Reuse(AlignSize(bytes), lane);
    }
    if (block == nullptr) block = Grow(bytes, lane);
    if (lane.kind == Lane::kCapture) HoldForGraph(block, stream);
    return block;
}

void BlockCache::Give(PoolBlock* block) noexcept {
    std::unique_lock lock(mutex_);
    if (!block->heldByGraph) stats_.usedBytes -= block->size;
    // Freeing host memory waits for nothing, so an excess need not linger until the next miss.
    if (upstream_->DevID() < 0 && CachedBytes() > upstream_->CacheBudget()) {
        Blocks excess;
        excess.splice(excess.end(), taken_, block->self);
        stats_.reservedBytes -= block->size;
        ++stats_.driverFrees;
        lock.unlock();
        Free(excess);
        return;
    }
    Cache(block);
}

std::shared_ptr<void> BlockCache::TakeShared(std::size_t bytes, const Stream& stream) {
    PoolBlock* const block = Take(bytes, stream);
    return {block->data, [cache = shared_from_this(), block](void*) { cache->Give(block); }};
}

void BlockCache::SetCap(std::size_t bytes) {
    std::unique_lock lock(mutex_);
    cap_ = AlignSize(bytes);
    if (cap_ == 0) return;
    const Blocks evicted = Evict(cap_ - std::min(cap_, stats_.usedBytes));
    lock.unlock();
    Free(evicted);
}

std::size_t BlockCache::Cap() const {
    const std::lock_guard lock(mutex_);
    return cap_;
}

void BlockCache::Trim(std::size_t keepBytes) noexcept {
    ParkedCaches::Get().Drop();
    std::unique_lock lock(mutex_);
    const Blocks evicted = Evict(keepBytes);
    lock.unlock();
    Free(evicted);
}

XMemStats BlockCache::Stats() const {
    const std::lock_guard lock(mutex_);
    return stats_;
}

// A capped pool wastes nothing, so that a cap of exactly the bytes needed is enough.
std::size_t BlockCache::BlockSize(std::size_t bytes) const {
    if (cap_ != 0 || bytes > kLargestRequest) return bytes;
    return RoundUp(bytes, std::max(kMemAlignment, std::bit_floor(bytes) / kSizeSteps));
}

// Takes no block of a larger step: a loop then finds on its second round every block of its first.
PoolBlock* BlockCache::Reuse(std::size_t bytes, const Lane& lane) {
    for (const Lane& source : {lane, Lane{}}) {
        const auto found = free_.lower_bound({source, bytes});
        if (found == free_.end() || found->first > std::pair(source, BlockSize(bytes))) continue;
        PoolBlock* const block = found->second;
        if (!block->heldByGraph) {
            if (cap_ != 0 && stats_.usedBytes + block->size > cap_) return nullptr;
            stats_.usedBytes += block->size;
        }
        taken_.splice(taken_.end(), released_, block->self);
        block->node = free_.extract(found);
        block->node.key().first = lane;
        CountRequest();
        return block;
    }
    return nullptr;
}

PoolBlock* BlockCache::Grow(std::size_t bytes, const Lane& lane) {
    ParkedCaches::Get().Drop();
    Blocks made(1);
    PoolBlock* const block = &made.front();
    block->self = made.begin();
    FreeBlocks entry{{{lane, 0}, block}};
    block->node = entry.extract(entry.begin());

    // If the device is full, try again with an empty cache and no rounding.
    for (const bool exact : {false, true}) {
        if (bytes > kLargestRequest) break;
        block->size = Reserve(bytes, exact);
        const auto unreserve = [&] {
            const std::lock_guard lock(mutex_);
            stats_.usedBytes -= block->size;
            stats_.reservedBytes -= block->size;
        };
        try {
            Log(LogLevel::Debug, "XMem: taking ", block->size, " bytes from ",
                DeviceName(upstream_->DevID()));
            block->data = upstream_->Allocate(block->size);
        } catch (...) {
            unreserve();
            throw;
        }
        if (block->data == nullptr) {
            unreserve();
            continue;
        }
        block->node.key().second = block->size;
        const std::lock_guard lock(mutex_);
        ++stats_.driverAllocations;
        CountRequest();
        taken_.splice(taken_.end(), made);
        return block;
    }
    throw OutOfMemory(MakeMessage("XMem: ", DeviceName(upstream_->DevID()), " has no room for ", bytes,
                                  " bytes; this pool has ", Stats().usedBytes, " in use"));
}

// Makes room for a new block and counts it at once, so that threads cannot pass the cap together.
std::size_t BlockCache::Reserve(std::size_t bytes, bool exact) {
    const std::size_t budget = upstream_->CacheBudget();
    std::unique_lock lock(mutex_);
    const std::size_t size = exact ? AlignSize(bytes) : BlockSize(AlignSize(bytes));
    if (cap_ != 0 && stats_.usedBytes + size > cap_) {
        throw OutOfMemory(MakeMessage("XMem: ", bytes, " bytes were asked for, but the pool's cap is ", cap_,
                                      " and ", stats_.usedBytes, " are in use"));
    }
    // Blocks of dead streams and bygone sizes go here. Halving makes the wait for the device rare.
    const std::size_t limit = std::max(budget, 2 * stats_.peakUsedBytes);
    std::size_t keepBytes = CachedBytes() > limit ? limit / 2 : limit;
    if (cap_ != 0) keepBytes = std::min(keepBytes, cap_ - stats_.usedBytes - size);
    const Blocks evicted = Evict(exact ? 0 : keepBytes);
    stats_.usedBytes += size;
    stats_.reservedBytes += size;
    lock.unlock();
    Free(evicted);
    return size;
}

// A graph replays the addresses it recorded. So its blocks count as used until it is destroyed, and only
// later requests in the same capture, whose lane no other work has, can get them.
void BlockCache::HoldForGraph(PoolBlock* block, const Stream& stream) {
    {
        const std::lock_guard lock(mutex_);
        if (std::exchange(block->heldByGraph, true)) return;
    }
    try {
        ParkedCaches::Get().Drop();
        upstream_->OnGraphDestroyed(stream, [cache = CacheList{shared_from_this()}, block]() mutable {
            cache.front()->EndHold(block);
            ParkedCaches::Get().Park(cache);
        });
    } catch (...) {
        Give(block);
        EndHold(block);
        throw;
    }
}

void BlockCache::EndHold(PoolBlock* block) noexcept {
    const std::lock_guard lock(mutex_);
    block->heldByGraph = false;
    // A block that is still taken keeps its dead lane, as its owner's stream is unknown: it waits for
    // eviction.
    if (!block->node.empty()) return;
    stats_.usedBytes -= block->size;
    taken_.splice(taken_.end(), released_, block->self);
    block->node = free_.extract(block->position);
    block->node.key().first = Lane{};
    Cache(block);
}

void BlockCache::Cache(PoolBlock* block) noexcept {
    released_.splice(released_.end(), taken_, block->self);
    block->position = free_.insert(std::move(block->node));
}

// Removes the blocks unused for longest, until at most keepBytes are cached.
Blocks BlockCache::Evict(std::size_t keepBytes) noexcept {
    Blocks evicted;
    for (auto next = released_.begin(); next != released_.end() && CachedBytes() > keepBytes;) {
        const auto block = next++;
        if (block->heldByGraph) continue;
        free_.erase(block->position);
        stats_.reservedBytes -= block->size;
        ++stats_.driverFrees;
        evicted.splice(evicted.end(), released_, block);
    }
    return evicted;
}

void BlockCache::Free(const Blocks& blocks) noexcept {
    for (const PoolBlock& block : blocks) upstream_->Free(block.data);
}

void BlockCache::CountRequest() {
    ++stats_.allocations;
    stats_.peakUsedBytes = std::max(stats_.peakUsedBytes, stats_.usedBytes);
}

}  // namespace kbest::detail
