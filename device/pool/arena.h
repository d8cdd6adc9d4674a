// Alloc in UNI_FREE mode: pieces are cut one after another from large chunks, and reclaimed together.
// A piece with an owner, such as a tensor, never comes from here: an arena cannot take back just one.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "pool/block_cache.h"

namespace kbest::detail {

class Arena {
public:
    Arena(BlockCache& cache, std::size_t largestChunk) : cache_(cache), largestChunk_(largestChunk) {}

    void* Take(std::size_t bytes, const Stream& stream);
    void SetPin();
    void BackToPin();
    void Clear();

private:
    struct Chunk {
        std::shared_ptr<void> memory;
        Timeline timeline;
        std::size_t size = 0;
        std::size_t used = 0;
    };

    Chunk& ChunkWithRoom(std::size_t bytes, const Stream& stream);

    BlockCache& cache_;
    const std::size_t largestChunk_;
    ForkSafeMutex mutex_;
    std::vector<Chunk> chunks_;
    std::size_t pin_ = 0;  // chunks before it are closed, so going back to it drops whole chunks
};

}  // namespace kbest::detail
