// Follows one sentence's backpointers, on the device or in a copy on the host.
#pragma once

#include "decode/beam_search/state/state.h"

namespace kbest::search {

struct Trail {
    const Backpointer* first;  // the beams of length 1
    std::int64_t pitch;        // from those of one length to those of the next

    [[nodiscard]] KBEST_HOST_DEVICE Backpointer At(int length, int beam) const {
        return first[(length - 1) * pitch + beam];
    }

    // Calls visit(place, link) for the words from `from` on of the `length` that end with `link`, last first.
    template <class Visit>
    KBEST_HOST_DEVICE void Follow(Backpointer link, int length, int from, const Visit& visit) const {
        for (int place = length - 1; place >= from; --place) {
            visit(place, link);
            if (place > 0) link = At(place, link.parent);
        }
    }

    // The best hypothesis at the end is the best so far, or continues a live beam. So what all of those begin
    // with is settled. These two give how many words one of them shares with beam 0, which has `length`.
    [[nodiscard]] KBEST_HOST_DEVICE int SharedWithBeam(int beam, int length) const {
        return SharedPrefix(beam, length, length);
    }
    [[nodiscard]] KBEST_HOST_DEVICE int SharedWithEnding(const NBestEntry& ending, int length) const {
        return SharedPrefix(ending.last.parent, ending.length - 1, length);
    }

private:
    // Two beams have the same words up to where their backpointers meet, and no further.
    [[nodiscard]] KBEST_HOST_DEVICE int SharedPrefix(int beam, int length, int bestLength) const {
        if (length <= 0) return 0;
        int best = 0;
        for (; bestLength > length; --bestLength) best = At(bestLength, best).parent;
        for (; beam != best; --length) {
            beam = At(length, beam).parent;
            best = At(length, best).parent;
        }
        return length;
    }
};

// The hypothesis that ends there, in the caller's ids.
Hypothesis Trace(const Setup& setup, const Trail& trail, const NBestEntry& ending);

}  // namespace kbest::search
