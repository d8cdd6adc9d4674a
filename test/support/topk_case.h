// One TopK call as a value, and the check that every TopK test shares:
//
//     ExpectTopKMatches(devID, {.outer = 3, .n = 1001, .k = 8, .data = DataKind::Ties});
#pragma once

#include <kbest/topk.h>

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <vector>

#include "support/data.h"

namespace kbest::test {

// An sm_75 card: 64 KiB of shared memory and no clusters. Every supported GPU can run its plans.
inline constexpr DeviceLimits kSmallCard = {.computeCapability = 75,
                                            .multiprocessors = 40,
                                            .threadsPerMultiprocessor = 1024,
                                            .blocksPerMultiprocessor = 16,
                                            .sharedBytesPerMultiprocessor = 65536,
                                            .sharedBytesPerBlock = 65536,
                                            .maxClusterSize = 1};

// The type of a tensor that a call may lack.
enum class IntKind { None, Int32, Int64 };

// The best k along the middle axis of a contiguous [outer, n, inner] tensor.
struct TopKCase {
    TENSOR_DATA_TYPE dataType = X_FLOAT;
    std::int64_t outer = 1;
    std::int64_t n = 1;
    std::int64_t inner = 1;
    std::int64_t k = 1;
    bool largest = true;
    bool sorted = true;
    DataKind data = DataKind::Normal;
    std::uint64_t seed = 1;
    int misalignment = 0;  // each tensor starts so many elements after a 256-byte boundary
    IntKind lengths =
        IntKind::None;  // seeded: rows are empty, shorter than k, about k, of any length, or full
    IntKind index = IntKind::Int32;
    TopKAlgorithm algorithm = TopKAlgorithm::Auto;
    std::optional<DeviceLimits> limits = {};
};

std::ostream& operator<<(std::ostream& out, const TopKCase& c);

// Auto, and each family that can be forced on this type and k.
std::vector<TopKAlgorithm> FamiliesThatFit(int devID, TENSOR_DATA_TYPE dataType, std::int64_t k,
                                           const std::optional<DeviceLimits>& limits = {});

// Runs the case with poisoned outputs and exactly the planned scratch, also poisoned. Expects the reference's
// result, an unchanged input, and no write around any of them. A failure prints the case and its plan.
void ExpectTopKMatches(int devID, const TopKCase& c);

// The same for each of FamiliesThatFit, in place of c.algorithm.
void ExpectEveryFamilyMatches(int devID, const TopKCase& c);

// These two take the type, the shape and the data from `input`.
void ExpectTopKMatches(int devID, const TopKCase& c, const Rows& input);
void ExpectEveryFamilyMatches(int devID, const TopKCase& c, const Rows& input);

}  // namespace kbest::test
