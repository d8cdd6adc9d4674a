// The random number generator: Philox4x32-10, from Salmon et al., "Parallel Random Numbers: As Easy as 1, 2,
// 3" (2011). seeds.md says what Sample gives it as the counter and the key.
#pragma once

#include <kbest/host_device.h>

#include <cstdint>

namespace kbest::sampling {

// Four 32-bit integers, numbered from the low half of `low`.
struct PhiloxBlock {
    std::uint64_t low;
    std::uint64_t high;
};

KBEST_HOST_DEVICE inline PhiloxBlock Philox(PhiloxBlock counter, std::uint64_t key) {
    std::uint32_t c[4] = {
        static_cast<std::uint32_t>(counter.low), static_cast<std::uint32_t>(counter.low >> 32),
        static_cast<std::uint32_t>(counter.high), static_cast<std::uint32_t>(counter.high >> 32)};
    auto key0 = static_cast<std::uint32_t>(key);
    auto key1 = static_cast<std::uint32_t>(key >> 32);
    for (int round = 0; round < 10; ++round) {
        const std::uint64_t first = std::uint64_t{0xD2511F53} * c[0];
        const std::uint64_t second = std::uint64_t{0xCD9E8D57} * c[2];
        c[0] = static_cast<std::uint32_t>(second >> 32) ^ c[1] ^ key0;
        c[1] = static_cast<std::uint32_t>(second);
        c[2] = static_cast<std::uint32_t>(first >> 32) ^ c[3] ^ key1;
        c[3] = static_cast<std::uint32_t>(first);
        key0 += 0x9E3779B9;
        key1 += 0xBB67AE85;
    }
    return {std::uint64_t{c[1]} << 32 | c[0], std::uint64_t{c[3]} << 32 | c[2]};
}

}  // namespace kbest::sampling
