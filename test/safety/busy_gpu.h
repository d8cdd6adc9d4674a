// Work that competes with the operators for a GPU.
#pragma once

#include <kbest/stream.h>

namespace kbest::test::safety {

// Enqueues a kernel that holds a quarter of the multiprocessors for about a millisecond.
void EnqueueBusyKernel(const Stream& stream);

}  // namespace kbest::test::safety
