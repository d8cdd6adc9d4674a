// Rows to tensors and back, and memory whose surroundings are watched.
#pragma once

#include <gtest/gtest.h>
#include <kbest/xtensor.h>

#include <cstddef>
#include <vector>

#include "support/reference.h"
#include "support/rows.h"

namespace kbest::test {

// A contiguous [outer, n, inner] tensor.
XTensor ToTensor(const Rows& rows, int devID);

// Any view's elements, as rows along `dim`. Work on a stream other than the tensor's must have finished.
Rows ToRows(const XTensor& tensor, int dim);

// Whether outputs along `dim` hold `expected` bit for bit: in its order if `sorted`, else in any. `index` may
// be null.
testing::AssertionResult HoldsSelection(const Selection& expected, const XTensor& values,
                                        const XTensor* index, int dim, bool sorted = true);

// Poisoned bytes between two poisoned guards. They start `offset` bytes after a 256-byte boundary.
class GuardedMemory {
public:
    static constexpr unsigned char kPoison = 0xA5;

    GuardedMemory(int devID, std::size_t bytes, std::size_t offset = 0);

    [[nodiscard]] void* Data() const { return static_cast<std::byte*>(storage_.data) + start_; }
    [[nodiscard]] bool GuardsAreIntact() const;

private:
    static constexpr std::int64_t kGuardBytes = 1024;

    std::int64_t start_;
    std::int64_t end_;
    XTensor storage_;
};

}  // namespace kbest::test
