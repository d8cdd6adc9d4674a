// Which words a sampler may draw.
#pragma once

#include <cstdint>

namespace kbest::bench {

// As in SampleOptions, so 0, 1 and 0 keep every word. Mirrored in native.py.
struct Filters {
    std::int64_t topK;
    float topP;
    float minP;
};

}  // namespace kbest::bench
