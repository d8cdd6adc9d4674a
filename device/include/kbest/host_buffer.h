// Host memory that a device's work can read and write while the host goes on.
#pragma once

#include <cstddef>
#include <memory>

namespace kbest::detail {

// For a GPU it is pinned, and kernels use the host's address. Freeing such memory would wait for the whole
// device, so it is kept for the next caller instead. It is aligned to 256 bytes, and not cleared. The work
// that uses it must have ended before its last owner lets go.
std::shared_ptr<void> NewHostBuffer(int devID, std::size_t bytes);

}  // namespace kbest::detail
