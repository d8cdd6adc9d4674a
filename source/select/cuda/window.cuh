// The state of a radix select: the range in which the k-th best item is known to lie.
#pragma once

#include "select/cuda/item.cuh"

namespace kbest::select {

__device__ inline int BitLength(unsigned x) { return 32 - __clz(static_cast<int>(x)); }
__device__ inline int BitLength(unsigned long long x) { return 64 - __clzll(static_cast<long long>(x)); }

// The window narrows over keys until one is left, and then over the indices of the items that tie at that
// key. It "admits" the items inside it and the better ones, and those always include the best k.
template <class K>
struct Window {
    K bestKey;
    K worstKey;
    unsigned firstIndex;  // zero until one key is left
    unsigned lastIndex;   // of the admitted items at worstKey
    unsigned better;      // how many items are better than the window
    unsigned admitted;    // no fewer than it admits

    // For a row of `length` items, of which none is above `bestKey` and the best k are not below `worstKey`.
    __device__ static Window Over(K bestKey, K worstKey, unsigned length) {
        return {bestKey, worstKey, 0, length - 1, 0, length};
    }

    __device__ bool IsOverKeys() const { return bestKey != worstKey; }
    __device__ Item<K> BestInside() const { return Item<K>::Of(bestKey, firstIndex); }
    __device__ Item<K> WorstAdmitted() const { return Item<K>::Of(worstKey, lastIndex); }

    // How far an item is from the best end. Among indices, an item of another key is as far as can be.
    __device__ K DistanceOf(const Item<K>& item) const {
        if (IsOverKeys()) return bestKey - item.key;
        return item.key == worstKey ? item.Index() - firstIndex : ~K{0};
    }

    // Carries this window from a row of group maxima to the level below. There a group is 2^groupBits
    // elements, but the first group is `head` elements short.
    __device__ Window Below(K rowBestKey, int groupBits, unsigned head, unsigned length) const {
        Window below = Over(rowBestKey, worstKey, length);
        below.lastIndex = min(below.lastIndex, ((lastIndex + 1) << groupBits) - head - 1);
        return below;
    }
};

// Cuts a window into bins, best first, by an item's distance from its best end. Each end has a bin to itself:
// the ends are often keys of the row, and a great many ties at one are then found in a single pass.
template <class K>
class Binning {
public:
    __device__ Binning(const Window<K>& window, unsigned bins)
        : span_(window.IsOverKeys() ? window.bestKey - window.worstKey
                                    : window.lastIndex - window.firstIndex),
          lastBin_(bins - 1),
          shift_(max(BitLength(span_) - BitLength(K{bins - 2}), 0)) {
        if (span_ >> shift_ >= bins - 2) ++shift_;
    }

    __device__ bool Covers(K distance) const { return distance <= span_; }

    // A distance outside the window gives the bin after the last. That spares the caller a branch.
    __device__ unsigned BinOf(K distance) const {
        unsigned bin = 1 + static_cast<unsigned>((distance - 1) >> shift_);
        bin = distance == 0 ? 0 : bin;
        bin = distance == span_ ? lastBin_ : bin;
        return distance > span_ ? lastBin_ + 1 : bin;
    }

    // The part of `window` that is in `bin`, which holds `count` items and follows `before` others.
    __device__ Window<K> Narrowed(Window<K> window, unsigned bin, unsigned before, unsigned count,
                                  unsigned length) const {
        K nearest = bin == 0 ? 0 : span_;
        K farthest = nearest;
        if (bin != 0 && bin != lastBin_) {
            nearest = 1 + (K{bin - 1} << shift_);
            farthest = nearest + min((K{1} << shift_) - 1, span_ - 1 - nearest);
        }
        if (window.IsOverKeys()) {
            if (bin != lastBin_) window.lastIndex = length - 1;
            window.worstKey = window.bestKey - farthest;
            window.bestKey -= nearest;
        } else {
            window.lastIndex = window.firstIndex + static_cast<unsigned>(farthest);
            window.firstIndex += static_cast<unsigned>(nearest);
        }
        window.better += before;
        window.admitted = window.better + count;
        return window;
    }

private:
    K span_;
    unsigned lastBin_;
    int shift_;
};

}  // namespace kbest::select
