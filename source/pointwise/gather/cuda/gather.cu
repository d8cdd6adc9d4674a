#include <kbest/loop.cuh>

#include "pointwise/gather/problem.h"

namespace kbest::gather {
namespace {

// A Word is one item, or several neighbours that share an entry of the index.
template <class Word>
struct CopyWord {
    Picks picks;

    __device__ void operator()(detail::Steps at) const {
        Word word;
        if (picks.Follow(at)) {
            word = *reinterpret_cast<const Word*>(static_cast<const char*>(picks.source) +
                                                  at.first * picks.unitSize);
        } else {
            memset(&word, picks.onBadIndex.filler, sizeof(word));
        }
        *reinterpret_cast<Word*>(static_cast<char*>(picks.output) + at.output * picks.unitSize) = word;
    }
};

// The most items that can move together.
int PackWidth(const detail::Loop& loop, const Picks& picks) {
    if (loop.axes[0].strides.row != 0) return 1;
    int width = static_cast<int>(sizeof(uint4)) / picks.unitSize;
    while (width > 1 &&
           (picks.stride % width != 0 || !loop.CanPack(width, picks.unitSize, picks.source, picks.output)))
        width /= 2;
    return width;
}

}  // namespace

void RunCuda(detail::Loop loop, const Picks& picks, CUstream_st* stream) {
    const int width = PackWidth(loop, picks);
    loop.Pack(width);
    const auto launch = [&](auto word) {
        detail::LaunchLoop("Gather", loop, CopyWord<decltype(word)>{picks}, stream);
    };
    switch (width * picks.unitSize) {
        case 1:
            return launch(std::uint8_t{});
        case 2:
            return launch(std::uint16_t{});
        case 4:
            return launch(std::uint32_t{});
        case 8:
            return launch(std::uint64_t{});
        default:
            return launch(uint4{});
    }
}

}  // namespace kbest::gather
