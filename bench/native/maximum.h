// The yardstick: one vectorised read of the data.
#pragma once

#include <cstdint>

namespace kbest::bench {

// The greatest item, read as a float if `size` is 4 or 8, else as a signed integer. It takes no care over
// NaNs or the order of 16-bit floats, which only makes it harder to match.
double Maximum(const void* items, std::int64_t count, int size, int threads);

}  // namespace kbest::bench
