// Dense copies, in scratch, of the tensors that keep a call's axes from collapsing.
#pragma once

#include <kbest/context.h>

#include <array>
#include <cstddef>

#include "topk/call.h"

namespace kbest::topk {

// An aligned address for planning with memory that does not exist yet. It is never read or written.
void* Placeholder();

class Staging {
public:
    // Copies as little as it can: the input only if its own axes do not collapse.
    explicit Staging(const Call& call);

    // A multiple of kMemAlignment.
    [[nodiscard]] std::size_t Bytes() const { return bytes_; }

    // The call with the copies in the originals' place. Until Load, they lie at Placeholder().
    [[nodiscard]] Call StagedCall() const;

    // Places the copies in `scratch`, and fills those that are read.
    void Load(void* scratch, const Context& context);

    // Copies the results to the call's own outputs. `index` may be null.
    void Store(XTensor& values, XTensor* index, const Context& context) const;

private:
    [[nodiscard]] bool IsCopied(int role) const { return copies_[role].order >= 0; }

    Call call_;
    std::array<XTensor, kRoleCount> copies_;
    std::size_t bytes_ = 0;
};

}  // namespace kbest::topk
