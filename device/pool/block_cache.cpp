#include "pool/block_cache.h"

#include <kbest/error.h>
#include <kbest/log.h>
#include <kbest/scratch_layout.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "device_name.h"
#include "pool/parked.h"

namespace kbest::detail {
namespace {

// Sizes round up to one of 8 steps per doubling, so that a slowly growing request seldom needs a new block.
constexpr std::size_t kSizeSteps = 8;
constexpr std::size_t kLargestRequest = std::numeric_limits<std::size_t>::max() / 4;

constexpr std::uint64_t kRecentStreams = 4;
// Freeing waits for the whole GPU, so blocks that cannot pass to another stream are freed only in these
// amounts.
constexpr std::size_t kMostStrandedBytes = std::size_t{32} << 20;
constexpr std::size_t kMostStrandedBlocks = 1024;

// A host's block is stale once it has lain unused for so many requests. A cache this small keeps even those.
constexpr std::uint64_t kRecentRequests = 256;
constexpr std::size_t kSmallHostCache = std::size_t{32} << 20;

std::size_t RoundUp(std::size_t bytes, std::size_t step) { return (bytes + step - 1) & ~(step - 1); }

}  // namespace

std::size_t AlignSize(std::size_t bytes) {
    return ScratchLayout::Aligned(std::min(bytes, std::numeric_limits<std::size_t>::max() - kMemAlignment));
}

BlockCache::~BlockCache() { Free(Evict(0)); }

PoolBlock* BlockCache::Take(std::size_t bytes, const Stream& stream) {
    const Timeline timeline = upstream_->TimelineOf(stream);
    PoolBlock* block = Reuse(AlignSize(bytes), timeline);
    if (block == nullptr && upstream_->DevID() >= 0) {
        DropParkedMemory();
        RecoverFromBygoneStreams();
        block = Reuse(AlignSize(bytes), timeline);
    }
    if (block == nullptr) block = Grow(bytes, timeline);
    if (timeline.kind == Timeline::kCapture) HoldForGraph(block, stream);
    return block;
}

void BlockCache::Give(PoolBlock* block, const Stream* stream) noexcept {
    const bool isOnStream = stream != nullptr && block->node.key().first.kind == Timeline::kStream;
    block->knowsLastUse = isOnStream && upstream_->Record(block->lastUse, *stream);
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
    // A copy keeps an owned stream alive.
    return {block->data, [cache = shared_from_this(), block, stream](void*) {
                cache->Give(block, stream.IsOwned() ? &stream : nullptr);
            }};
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
    DropParkedMemory();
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
PoolBlock* BlockCache::Reuse(std::size_t bytes, const Timeline& timeline) {
    const std::lock_guard lock(mutex_);
    if (timeline.kind == Timeline::kStream && timeline.id > newestStream_) {
        newestStream_ = timeline.id;
        ++streamsSeen_;
    }
    for (const Timeline& source : {timeline, Timeline{}}) {
        const auto found = free_.lower_bound({source, bytes});
        if (found == free_.end() || found->first > std::pair(source, BlockSize(bytes))) continue;
        PoolBlock* const block = found->second;
        if (!block->heldByGraph) {
            if (cap_ != 0 && stats_.usedBytes + block->size > cap_) return nullptr;
            stats_.usedBytes += block->size;
        }
        taken_.splice(taken_.end(), released_, block->self);
        block->node = free_.extract(found);
        block->node.key().first = timeline;
        CountRequest();
        return block;
    }
    return nullptr;
}

// Work on the host must not call CUDA, which dropping may do.
void BlockCache::DropParkedMemory() noexcept {
    if (upstream_->DevID() >= 0) DropParked();
}

// CUDA does not tell when a stream is destroyed. So a stream's block counts as left behind once it has lain
// unused while several new streams came. A program with a fixed set of streams soon stops coming here.
void BlockCache::RecoverFromBygoneStreams() {
    std::unique_lock lock(mutex_);
    if (std::exchange(streamsAtRecovery_, streamsSeen_) == streamsSeen_) return;
    const auto forEachLeftBehind = [&](const auto& visit) {
        auto next = free_.lower_bound({{Timeline::kStream, 0, 0}, 0});
        while (next != free_.end() && next->first.first.kind == Timeline::kStream) {
            PoolBlock* const block = (next++)->second;
            if (streamsSeen_ - block->streamsAtRelease > kRecentStreams) visit(block);
        }
    };
    std::size_t strandedBytes = 0;
    std::size_t strandedBlocks = 0;
    forEachLeftBehind([&](PoolBlock* block) {
        if (!block->knowsLastUse) {
            strandedBytes += block->size;
            ++strandedBlocks;
        } else if (upstream_->HasPassed(block->lastUse)) {
            MakeIdle(block);
        }
    });
    if (strandedBytes <= kMostStrandedBytes && strandedBlocks <= kMostStrandedBlocks) return;
    Blocks evicted;
    forEachLeftBehind([&](PoolBlock* block) {
        if (!block->knowsLastUse) Evict(block, evicted);
    });
    lock.unlock();
    Free(evicted);
}

PoolBlock* BlockCache::Grow(std::size_t bytes, const Timeline& timeline) {
    Blocks made(1);
    PoolBlock* const block = &made.front();
    block->self = made.begin();
    FreeBlocks entry{{{timeline, 0}, block}};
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
    // Blocks of forgotten streams and bygone sizes go here. Halving makes the wait for the device rare.
    const std::size_t limit = std::max(budget, 2 * stats_.peakUsedBytes);
    std::size_t keepBytes = CachedBytes() > limit ? limit / 2 : limit;
    if (cap_ != 0) keepBytes = std::min(keepBytes, cap_ - stats_.usedBytes - size);
    Blocks evicted = Evict(exact ? 0 : keepBytes);
    if (upstream_->DevID() < 0) EvictStale(evicted);
    stats_.usedBytes += size;
    stats_.reservedBytes += size;
    lock.unlock();
    Free(evicted);
    return size;
}

// A graph replays the addresses it recorded. So its blocks count as used until it is destroyed, and only
// later requests in the same capture, whose timeline no other work has, can get them.
void BlockCache::HoldForGraph(PoolBlock* block, const Stream& stream) {
    {
        const std::lock_guard lock(mutex_);
        if (std::exchange(block->heldByGraph, true)) return;
    }
    try {
        DropParkedMemory();
        upstream_->OnGraphDestroyed(stream, [this, self = Objects{shared_from_this()}, block]() mutable {
            EndHold(block);
            Park(self);
        });
    } catch (...) {
        Give(block, nullptr);
        EndHold(block);
        throw;
    }
}

void BlockCache::EndHold(PoolBlock* block) noexcept {
    const std::lock_guard lock(mutex_);
    block->heldByGraph = false;
    // A block that is still taken keeps its dead timeline, as its owner's stream is unknown: it waits for
    // eviction.
    if (!block->node.empty()) return;
    stats_.usedBytes -= block->size;
    MakeIdle(block);
}

// For a cached block whose work has ended: any timeline may have it.
void BlockCache::MakeIdle(PoolBlock* block) noexcept {
    taken_.splice(taken_.end(), released_, block->self);
    block->node = free_.extract(block->position);
    block->node.key().first = Timeline{};
    Cache(block);
}

void BlockCache::Cache(PoolBlock* block) noexcept {
    block->streamsAtRelease = streamsSeen_;
    block->requestsAtRelease = stats_.allocations;
    released_.splice(released_.end(), taken_, block->self);
    block->position = free_.insert(std::move(block->node));
}

// Removes the blocks unused for longest, until at most keepBytes are cached.
Blocks BlockCache::Evict(std::size_t keepBytes) noexcept {
    Blocks evicted;
    for (auto next = released_.begin(); next != released_.end() && CachedBytes() > keepBytes;) {
        PoolBlock* const block = &*next++;
        if (!block->heldByGraph) Evict(block, evicted);
    }
    return evicted;
}

// The C library can join and split what it gets back, so the new block may well reuse these pages.
void BlockCache::EvictStale(Blocks& evicted) noexcept {
    while (CachedBytes() > kSmallHostCache && !released_.empty() &&
           stats_.allocations - released_.front().requestsAtRelease > kRecentRequests)
        Evict(&released_.front(), evicted);
}

void BlockCache::Evict(PoolBlock* block, Blocks& evicted) noexcept {
    free_.erase(block->position);
    stats_.reservedBytes -= block->size;
    ++stats_.driverFrees;
    evicted.splice(evicted.end(), released_, block->self);
}

void BlockCache::Free(const Blocks& blocks) noexcept {
    for (const PoolBlock& block : blocks) {
        if (block.knowsLastUse) upstream_->Wait(block.lastUse);
        upstream_->Free(block.data);
    }
}

void BlockCache::CountRequest() {
    ++stats_.allocations;
    stats_.peakUsedBytes = std::max(stats_.peakUsedBytes, stats_.usedBytes);
}

}  // namespace kbest::detail
