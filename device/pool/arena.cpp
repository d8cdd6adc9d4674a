#include "pool/arena.h"

#include <algorithm>
#include <utility>

namespace kbest::detail {
namespace {

// Chunks double in size, so a small arena reserves little and a large one has few chunks.
constexpr std::size_t kFirstChunk = std::size_t{1} << 20;
constexpr std::size_t kMostDoublings = 12;

}  // namespace

void* Arena::Take(std::size_t bytes, const Stream& stream) {
    const std::lock_guard lock(mutex_);
    const std::size_t size = AlignSize(bytes);
    Chunk& chunk = ChunkWithRoom(size, stream);
    return static_cast<char*>(chunk.memory.get()) + std::exchange(chunk.used, chunk.used + size);
}

Arena::Chunk& Arena::ChunkWithRoom(std::size_t bytes, const Stream& stream) {
    const Timeline timeline = cache_.TimelineOf(stream);
    const auto open = chunks_.rend() - static_cast<std::ptrdiff_t>(pin_);
    const auto newest =
        std::find_if(chunks_.rbegin(), open, [&](const Chunk& c) { return c.timeline == timeline; });
    if (newest != open && newest->size - newest->used >= bytes) return *newest;

    // Under a cap there is no spare room, so that the whole cap can be handed out.
    const std::size_t grown = kFirstChunk << std::min(chunks_.size() - pin_, kMostDoublings);
    const std::size_t size = cache_.Cap() != 0 ? bytes : std::max(bytes, std::min(grown, largestChunk_));
    chunks_.push_back({.memory = cache_.TakeShared(size, stream), .timeline = timeline, .size = size});
    return chunks_.back();
}

void Arena::SetPin() {
    const std::lock_guard lock(mutex_);
    pin_ = chunks_.size();
}

void Arena::BackToPin() {
    const std::lock_guard lock(mutex_);
    chunks_.resize(pin_);
}

void Arena::Clear() {
    const std::lock_guard lock(mutex_);
    pin_ = 0;
    chunks_.clear();
}

}  // namespace kbest::detail
