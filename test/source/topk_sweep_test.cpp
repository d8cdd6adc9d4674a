// Every type and kind of data on the typical shapes, then seeded random cases.
// KBEST_TEST_CASES sets how many of those run, and KBEST_TEST_SEED the seed of the first.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>
#include <string>

#include "support/devices.h"
#include "support/topk_case.h"

namespace kbest::test {
namespace {

class TopKSweepTest : public DeviceTest {
protected:
    void ExpectEveryTypeAndKindMatches(TopKCase c) const {
        for (const TENSOR_DATA_TYPE type : kAllDataTypes) {
            c.dataType = type;
            // There is an even number of kinds, so this swaps each kind's direction from type to type.
            c.largest = !c.largest;
            for (const DataKind kind : kAllDataKinds) {
                c.data = kind;
                c.largest = !c.largest;
                ++c.seed;
                ExpectEveryFamilyMatches(devID, c);
                if (HasFailure()) return;
            }
        }
    }
};
KBEST_TEST_ON_ALL_DEVICES(TopKSweepTest);

TEST_P(TopKSweepTest, BeamSearch) { ExpectEveryTypeAndKindMatches({.outer = 3, .n = 32128, .k = 8}); }
TEST_P(TopKSweepTest, Sampling) { ExpectEveryTypeAndKindMatches({.n = 128257, .k = 50}); }
TEST_P(TopKSweepTest, Greedy) { ExpectEveryTypeAndKindMatches({.outer = 5, .n = 9001, .k = 1}); }
TEST_P(TopKSweepTest, ManyRows) { ExpectEveryTypeAndKindMatches({.outer = 150, .n = 1100, .k = 20}); }
TEST_P(TopKSweepTest, ShortRows) { ExpectEveryTypeAndKindMatches({.outer = 301, .n = 60, .k = 6}); }
TEST_P(TopKSweepTest, LargeK) { ExpectEveryTypeAndKindMatches({.outer = 2, .n = 30000, .k = 1500}); }
TEST_P(TopKSweepTest, WholeRows) { ExpectEveryTypeAndKindMatches({.outer = 3, .n = 777, .k = 777}); }
TEST_P(TopKSweepTest, MiddleAxis) {
    ExpectEveryTypeAndKindMatches({.outer = 2, .n = 500, .inner = 45, .k = 10});
}
TEST_P(TopKSweepTest, NarrowInnerAxis) { ExpectEveryTypeAndKindMatches({.n = 12000, .inner = 3, .k = 33}); }

TEST_P(TopKSweepTest, OneHugeRow) {
    for (const DataKind kind :
         {DataKind::Normal, DataKind::Ascending, DataKind::AllEqual, DataKind::PackedWinners}) {
        ExpectEveryFamilyMatches(devID, {.n = 3000001, .k = 1024, .data = kind});
    }
}

std::uint64_t FromEnvironment(const char* name, std::uint64_t otherwise) {
    const char* text = std::getenv(name);
    return text != nullptr ? std::stoull(text) : otherwise;
}

class CaseMaker {
public:
    explicit CaseMaker(std::uint64_t seed) : seed_(seed), random_(seed) {}

    TopKCase Make() {
        TopKCase c{.seed = seed_};
        c.dataType = kAllDataTypes[random_() % std::size(kAllDataTypes)];
        c.data = kAllDataKinds[random_() % kAllDataKinds.size()];
        const std::int64_t elements = OneIn(20) ? 1 << 21 : 1 << 17;
        c.n = Size(elements);
        c.inner = OneIn(3) ? Size(elements / c.n) : 1;
        c.outer = Size(elements / c.n / c.inner);
        c.k = OneIn(10) ? c.n : Size(OneIn(2) ? c.n : std::min<std::int64_t>(c.n, 128));
        c.largest = !OneIn(3);
        c.sorted = !OneIn(4);
        c.misalignment = OneIn(2) ? static_cast<int>(random_() % 16) : 0;
        c.lengths = OneIn(4) ? Width() : IntKind::None;
        c.index = OneIn(8) ? IntKind::None : Width();
        if (OneIn(4)) c.limits = kSmallCard;
        return c;
    }

private:
    bool OneIn(std::uint64_t count) { return random_() % count == 0; }

    IntKind Width() { return OneIn(3) ? IntKind::Int64 : IntKind::Int32; }

    // In [1, most], spread evenly over the magnitudes, and often at or beside a power of two.
    std::int64_t Size(std::int64_t most) {
        const double exponent =
            std::log2(static_cast<double>(most) + 1) * static_cast<double>(random_() >> 11) * 0x1p-53;
        const double size = OneIn(3)
                                ? std::exp2(std::round(exponent)) + static_cast<double>(random_() % 3) - 1
                                : std::exp2(exponent);
        return std::clamp<std::int64_t>(static_cast<std::int64_t>(size), 1, most);
    }

    std::uint64_t seed_;
    std::mt19937_64 random_;
};

TEST_P(TopKSweepTest, RandomCases) {
    const std::uint64_t first = FromEnvironment("KBEST_TEST_SEED", 1);
    const std::uint64_t count = FromEnvironment("KBEST_TEST_CASES", 1000);
    for (std::uint64_t i = 0; i < count && !HasFailure(); ++i)
        ExpectEveryFamilyMatches(devID, CaseMaker(first + i).Make());
}

}  // namespace
}  // namespace kbest::test
