#include "safety/failing_allocations.h"

#include <atomic>
#include <cstdlib>
#include <limits>
#include <new>

#include "pool/upstream.h"

namespace kbest::test::safety {
namespace {

constexpr std::int64_t kUnlimited = std::numeric_limits<std::int64_t>::max();

std::atomic<std::int64_t> allocationsLeft[] = {kUnlimited, kUnlimited};
std::atomic<std::int64_t> liveBlocks = 0;

std::atomic<std::int64_t>& LeftFor(Allocator allocator) {
    return allocationsLeft[static_cast<int>(allocator)];
}

// Relaxed, or every allocation would order the threads and hide their races from ThreadSanitizer.
bool Admit(Allocator allocator) { return LeftFor(allocator).fetch_sub(1, std::memory_order_relaxed) > 0; }

void* TakeBlock(std::size_t bytes) noexcept {
    void* const block = Admit(Allocator::New) ? std::malloc(bytes + (bytes == 0 ? 1 : 0)) : nullptr;
    if (block != nullptr) liveBlocks.fetch_add(1, std::memory_order_relaxed);
    return block;
}

void GiveBlock(void* block) noexcept {
    if (block != nullptr) liveBlocks.fetch_sub(1, std::memory_order_relaxed);
    std::free(block);
}

}  // namespace

FailingAllocations::FailingAllocations(Allocator allocator, std::int64_t allowed) : allocator_(allocator) {
    LeftFor(allocator) = allowed;
    detail::SetAllocationFilter([](std::size_t) { return Admit(Allocator::Pool); });
}

FailingAllocations::~FailingAllocations() {
    LeftFor(allocator_) = kUnlimited;
    detail::SetAllocationFilter(nullptr);
}

bool FailingAllocations::OneFailed() const { return LeftFor(allocator_) < 0; }

std::int64_t LiveNewBlocks() { return liveBlocks; }

}  // namespace kbest::test::safety

// A sanitizer brings all the forms itself, so none can be left to call another.
void* operator new(std::size_t bytes) {
    void* const block = kbest::test::safety::TakeBlock(bytes);
    if (block == nullptr) throw std::bad_alloc();
    return block;
}
void* operator new[](std::size_t bytes) { return operator new(bytes); }
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
    return kbest::test::safety::TakeBlock(bytes);
}
void* operator new[](std::size_t bytes, const std::nothrow_t& tag) noexcept {
    return operator new(bytes, tag);
}
void operator delete(void* block) noexcept { kbest::test::safety::GiveBlock(block); }
void operator delete[](void* block) noexcept { operator delete(block); }
void operator delete(void* block, std::size_t) noexcept { operator delete(block); }
void operator delete[](void* block, std::size_t) noexcept { operator delete(block); }
