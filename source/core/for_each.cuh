// The GPU's side of for_each.h.
#pragma once

#include <kbest/loop.cuh>

#include "core/for_each.h"

namespace kbest::core {

template <class Body>
void LaunchForEach(const Loop& loop, const Body& body, CUstream_st* stream) {
    detail::LaunchLoop("a pass over each item", loop, body, stream);
}

}  // namespace kbest::core

// Compiles the kernel that ForEach needs for a body. For a step, the body is ByItem<Step>.
#define KBEST_FOR_EACH_KERNEL(Body) \
    template void kbest::core::LaunchForEach(const kbest::detail::Loop&, const Body&, CUstream_st*)
