// Spreads a test's own heavy loops over the cores.
#pragma once

#include <algorithm>
#include <cstdint>
#include <thread>
#include <vector>

namespace kbest::test {

// Calls body(begin, end) on pieces of [0, count). `itemCost` is the number of elements that one item touches.
template <class Body>
void ParallelFor(std::int64_t count, std::int64_t itemCost, const Body& body) {
    constexpr std::int64_t kLeastWork = 1 << 16;
    static const std::int64_t cores = std::clamp<std::int64_t>(std::thread::hardware_concurrency(), 1, 16);
    const std::int64_t pieces =
        std::max<std::int64_t>(1, std::min({cores, count, count * itemCost / kLeastWork}));
    std::vector<std::jthread> threads;
    for (std::int64_t piece = 1; piece < pieces; ++piece) {
        threads.emplace_back([&, piece] { body(count * piece / pieces, count * (piece + 1) / pieces); });
    }
    body(std::int64_t{0}, count / pieces);
}

}  // namespace kbest::test
