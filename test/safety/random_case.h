// One seeded call of TopK or Sort, compared bit for bit with a stable sort.
#pragma once

#include <cstdint>
#include <string>

namespace kbest::test::safety {

struct CaseResult {
    std::string description;
    std::string failure;  // empty if it passed
    std::int64_t elements = 0;
};

// The same arguments give the same case. Its input has no more than mostElements.
CaseResult RunRandomCase(int devID, std::uint64_t seed, std::int64_t number, std::int64_t mostElements);

}  // namespace kbest::test::safety
