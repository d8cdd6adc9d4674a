// Rows built against the kernels' samples and guesses, as ranks: a greater rank is a better item.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <random>
#include <vector>

namespace kbest::test {

using Ranks = std::vector<std::int64_t>;

// For the CPU's quickselect. Each round moves the least of the remaining items to the places that the next
// pivot is drawn from.
inline Ranks FoolPivots(std::int64_t n) {
    Ranks ranks(n);
    std::vector<std::int64_t> left(n);
    std::iota(left.begin(), left.end(), 0);
    for (std::int64_t round = 1; round <= 12 && !left.empty(); ++round) {
        for (std::uint32_t i = 1; i <= 16; ++i)
            ranks[left[(std::uint64_t{i * 0x9E3779B9U} * left.size()) >> 32]] = round;
        std::erase_if(left, [&](std::int64_t at) { return ranks[at] == round; });
    }
    for (const std::int64_t at : left) ranks[at] = 20 + at * 7 % 101;
    return ranks;
}

// For a bound from one run of items in every 16 or 64: those runs are the worst, or else the best, of a
// rising row.
inline Ranks FoolStridedSample(std::int64_t n, std::mt19937_64& random) {
    const std::int64_t run = std::int64_t{1} << random() % 10;
    const std::int64_t stride = random() % 2 == 0 ? 16 : 64;
    const std::int64_t shift = random() % 4 == 0 ? n : -n;
    Ranks ranks(n);
    for (std::int64_t i = 0; i < n; ++i) ranks[i] = i + (i / run % stride == 0 ? shift : 0);
    return ranks;
}

// For the guess that ties are spread evenly: fewer than k items beat a tie that is dense in one run only.
inline Ranks FoolTieGuess(std::int64_t n, std::int64_t k, std::mt19937_64& random) {
    const auto below = [&](std::int64_t end) { return static_cast<std::int64_t>(random() % end); };
    const std::int64_t run = std::max<std::int64_t>(1, n >> below(5));
    const std::int64_t first = below(2) == 0 ? 0 : below(n - run + 1);
    Ranks ranks(n);
    for (std::int64_t i = 0; i < n; ++i) ranks[i] = i >= first && i < first + run ? 0 : -1 - below(50);
    for (std::int64_t left = below(k); left > 0; --left) ranks[below(n)] = 1 + below(50);
    return ranks;
}

// For bins and bisections over the live range: clusters within clusters, beside a few far outliers.
inline Ranks FoolBins(std::int64_t n, int bits, std::mt19937_64& random) {
    const std::uint64_t centre = random();
    const auto narrowest = static_cast<int>(1 + random() % bits);
    Ranks ranks(n);
    for (std::int64_t& rank : ranks) {
        const int spread = random() % n < 20 ? 1 + static_cast<int>(random() % bits) : narrowest;
        rank = static_cast<std::int64_t>(centre) >> (64 - bits) ^
               static_cast<std::int64_t>(random() >> (64 - spread));
    }
    return ranks;
}

}  // namespace kbest::test
