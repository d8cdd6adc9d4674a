#include <cstddef>
#include <cstring>

#include "core/for_each.h"
#include "pointwise/gather/problem.h"

namespace kbest::gather {
namespace {

// Copies `bytes` of the picked items to their place.
[[gnu::always_inline]] inline void Copy(const Picks& picks, detail::Steps at, std::size_t bytes) {
    std::byte* to = static_cast<std::byte*>(picks.output) + at.output * picks.unitSize;
    if (picks.Follow(at)) {
        std::memcpy(to, static_cast<const std::byte*>(picks.source) + at.first * picks.unitSize, bytes);
    } else {
        std::memset(to, picks.onBadIndex.filler, bytes);
    }
}

template <std::size_t kUnitSize>
void CopyItems(const Picks& picks, detail::Steps at, const detail::Steps& strides, std::int64_t length) {
    for (std::int64_t i = 0; i < length; ++i, at = at + strides) Copy(picks, at, kUnitSize);
}

}  // namespace

void RunCpu(const detail::Loop& loop, const Picks& picks) {
    const detail::Steps strides = loop.axes[0].strides;
    const bool runsAreDense = strides == detail::Steps{1, 0, 1};
    const int size = picks.unitSize;
    const auto copyItems = size == 1   ? CopyItems<1>
                           : size == 2 ? CopyItems<2>
                           : size == 4 ? CopyItems<4>
                                       : CopyItems<8>;
    core::ForEachRun(loop, [&](const detail::Steps& at, std::int64_t length) {
        if (runsAreDense) {
            Copy(picks, at, length * size);
        } else {
            copyItems(picks, at, strides, length);
        }
    });
}

}  // namespace kbest::gather
