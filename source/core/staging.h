// Dense copies, in scratch, of the tensors that keep a call's axes from collapsing.
#pragma once

#include <kbest/scratch_layout.h>

#include <array>
#include <cstddef>

#include "core/call.h"

namespace kbest::core {

class Staging {
public:
    // Copies as little as it can: the input only if its own axes do not collapse.
    explicit Staging(const Call& call);

    // A multiple of kMemAlignment.
    [[nodiscard]] std::size_t Bytes() const { return bytes_; }

    // The call's tensors with the copies in the originals' place. Until Load, they have a stand-in for
    // an address.
    [[nodiscard]] Tensors StagedTensors() const;

    // Places the copies in `scratch`, and fills those that are read.
    void Load(void* scratch);

    // Copies the results to the call's own outputs.
    void Store() const;

private:
    [[nodiscard]] bool IsCopied(int slot) const { return copies_[slot].order >= 0; }

    const Call& call_;
    std::array<XTensor, kSlotCount> copies_;
    std::size_t bytes_ = 0;
};

}  // namespace kbest::core
