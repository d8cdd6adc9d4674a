// Makes allocations fail: the pools' own, or those of operator new, which this program replaces.
#pragma once

#include <cstdint>

namespace kbest::test::safety {

enum class Allocator { Pool, New };

// While it lives, so many allocations succeed and all later ones fail, on every thread.
class FailingAllocations {
public:
    FailingAllocations(Allocator allocator, std::int64_t allowed);
    ~FailingAllocations();
    FailingAllocations(const FailingAllocations&) = delete;
    FailingAllocations& operator=(const FailingAllocations&) = delete;

    [[nodiscard]] bool OneFailed() const;

private:
    Allocator allocator_;
};

// Blocks from operator new that have not been deleted.
std::int64_t LiveNewBlocks();

}  // namespace kbest::test::safety
