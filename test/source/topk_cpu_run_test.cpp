// The CPU backend against a stable sort, on every vector target that this machine can run.
#include "core/vector_targets.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>
#include <omp.h>

#include <algorithm>
#include <array>
#include <cfenv>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "core/threads.h"
#include "support/adversaries.h"
#include "support/data.h"
#include "support/encoding.h"
#include "support/reference.h"
#include "topk/cpu/cpu_topk.h"
#include "topk/cpu/selector/selector.h"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace kbest::test {
namespace {

using std::int64_t;
using topk::CpuPlan;

constexpr std::array kTypes = {X_FLOAT, X_FLOAT16, X_BFLOAT16, X_DOUBLE, X_INT8, X_INT, X_INT64};
constexpr std::array kFamilies = {TopKAlgorithm::Auto, TopKAlgorithm::Heap, TopKAlgorithm::Radix,
                                  TopKAlgorithm::Sort};
constexpr std::byte kPoison{0xA5};

// Where the items of an [outer, n, inner] array lie.
enum class Placement { Dense, Reversed, Spaced, AlongFirst, OuterLast };

struct Case {
    TENSOR_DATA_TYPE type = X_FLOAT;
    int64_t outer = 1;
    int64_t n = 1;
    int64_t inner = 1;
    int64_t k = 1;
    DataKind data = DataKind::Normal;
    bool largest = true;
    bool sorted = true;
    TopKAlgorithm family = TopKAlgorithm::Auto;
    int threads = 1;
    Placement input = Placement::Dense;
    Placement output = Placement::Dense;
    bool lengths = false;
    bool wideIntegers = false;
    std::uint64_t seed = 1;
};

testing::Message Describe(const Case& c) {
    return testing::Message() << "type " << c.type << " [" << c.outer << ", " << c.n << ", " << c.inner
                              << "] k " << c.k << ' ' << DataKindName(c.data) << " largest " << c.largest
                              << " sorted " << c.sorted << " family " << static_cast<int>(c.family)
                              << " threads " << c.threads << " placements " << static_cast<int>(c.input)
                              << ", " << static_cast<int>(c.output) << " lengths " << c.lengths << " seed "
                              << c.seed;
}

// A strided array with no room after its last element, so that a sanitizer sees any read past it.
class Placed {
public:
    Placed(const Rows& shape, Placement placement, int64_t misalignment)
        : size_(UnitSize(shape.dataType)), start_(misalignment) {
        const int64_t dense = shape.outer * shape.n * shape.inner;
        strides = {shape.n * shape.inner, shape.inner, 1};
        if (placement == Placement::AlongFirst) strides = {shape.n * shape.inner, 1, shape.n};
        if (placement == Placement::OuterLast) strides = {1, shape.inner * shape.outer, shape.outer};
        const int64_t scale = placement == Placement::Spaced ? 3 : placement == Placement::Reversed ? -1 : 1;
        strides = {strides.outer * scale, strides.along * scale, strides.inner * scale};
        if (scale < 0) start_ += dense - 1;
        bytes_.assign((misalignment + (dense - 1) * std::abs(scale) + 1) * size_, kPoison);
    }

    void* Data() { return bytes_.data() + start_ * size_; }

    void Write(const Rows& rows) {
        Visit(rows,
              [&](int64_t dense, std::byte* own) { std::memcpy(own, &rows.bytes[dense * size_], size_); });
    }

    // Moves the elements into `rows`, and returns whether all other bytes still hold the poison.
    bool Take(Rows& rows) {
        Visit(rows, [&](int64_t dense, std::byte* own) {
            std::memcpy(&rows.bytes[dense * size_], own, size_);
            std::fill_n(own, size_, kPoison);
        });
        return std::ranges::all_of(bytes_, [](std::byte b) { return b == kPoison; });
    }

    topk::Strides strides;

private:
    template <class Body>
    void Visit(const Rows& shape, Body body) {
        int64_t dense = 0;
        for (int64_t o = 0; o < shape.outer; ++o) {
            for (int64_t i = 0; i < shape.n; ++i) {
                for (int64_t j = 0; j < shape.inner; ++j) {
                    const int64_t at = start_ + o * strides.outer + i * strides.along + j * strides.inner;
                    body(dense++, &bytes_[at * size_]);
                }
            }
        }
    }

    int64_t size_;
    int64_t start_;
    std::vector<std::byte> bytes_;
};

// Some are below k, some end anywhere, and some are out of range.
std::vector<int64_t> MakeLengths(const Case& c) {
    std::mt19937_64 random(c.seed);
    std::vector<int64_t> lengths(c.lengths ? c.outer * c.inner : 0);
    for (int64_t& length : lengths) {
        const std::array<int64_t, 4> most = {c.k + 1, c.n, c.n, 2 * c.n};
        const int64_t limit = most[random() % most.size()];
        length = static_cast<int64_t>(random() % (limit + 2)) - 1;
    }
    return lengths;
}

// A row's (index, value bits) pairs, in the order of their indices if theirs is free.
std::vector<std::pair<std::int32_t, std::uint64_t>> Slots(const Selection& result, int64_t row, bool sorted) {
    std::vector<std::pair<std::int32_t, std::uint64_t>> slots;
    for (int64_t i = 0; i < result.values.n; ++i) {
        const int64_t at = result.values.Start(row) + i * result.values.inner;
        slots.emplace_back(static_cast<std::int32_t>(result.index.Bits(at)), result.values.Bits(at));
    }
    if (!sorted) std::ranges::sort(slots);
    return slots;
}

void RunPlainly(const topk::Problem& problem, const CpuPlan& plan, void* scratch) {
    topk::RunCpu(problem, plan, scratch);
}

// Checks the result, and that nothing else is written. Returns the plan.
CpuPlan CheckRows(const Case& c, const Rows& rows, decltype(&RunPlainly) run = RunPlainly) {
    SCOPED_TRACE(Describe(c));
    std::vector<int64_t> lengths = MakeLengths(c);
    std::vector<std::int32_t> narrowLengths(lengths.begin(), lengths.end());
    const Selection expected = ReferenceTopK(rows, c.k, c.largest, lengths);
    Selection result{Rows(c.type, c.outer, c.k, c.inner),
                     Rows(c.wideIntegers ? X_INT64 : X_INT, c.outer, c.k, c.inner)};
    Placed input(rows, c.input, static_cast<int64_t>(c.seed % 67));
    Placed values(result.values, c.output, 1);
    Placed index(result.index, c.output, 1);
    input.Write(rows);

    const TENSOR_DATA_TYPE integers = c.wideIntegers ? X_INT64 : X_INT;
    topk::Problem problem{{input.Data(), c.type, c.outer, c.inner, c.n, input.strides},
                          {values.Data(), c.type, c.outer, c.inner, c.k, values.strides},
                          {index.Data(), integers, c.outer, c.inner, c.k, index.strides},
                          {nullptr, integers, c.outer, c.inner, 1, {c.inner, 0, 1}},
                          c.largest,
                          c.sorted};
    if (c.lengths)
        problem.lengths.data = c.wideIntegers ? static_cast<void*>(lengths.data()) : narrowLengths.data();

    const CpuPlan plan = topk::PlanCpu(problem, c.family, c.threads, select::cpu::VectorBytes());
    std::vector<std::byte> memory(plan.scratchBytes + 1024, kPoison);
    std::byte* scratch = memory.data() + 256 + -reinterpret_cast<std::uintptr_t>(memory.data()) % 256;
    run(problem, plan, scratch);

    std::fill_n(scratch, plan.scratchBytes, kPoison);
    EXPECT_EQ(std::ranges::count(memory, kPoison), std::ssize(memory));
    EXPECT_TRUE(values.Take(result.values));
    EXPECT_TRUE(index.Take(result.index));
    for (int64_t row = 0; row < rows.Count() && !testing::Test::HasFailure(); ++row) {
        EXPECT_EQ(Slots(result, row, c.sorted), Slots(expected, row, c.sorted)) << "row " << row;
    }
    return plan;
}

CpuPlan Check(const Case& c, decltype(&RunPlainly) run = RunPlainly) {
    return CheckRows(c, MakeRows(c.type, c.outer, c.n, c.inner, c.data, c.seed), run);
}

class CpuTopKTest : public testing::TestWithParam<int64_t> {
protected:
    void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
    void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

INSTANTIATE_TEST_SUITE_P(Targets, CpuTopKTest, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

// A short list is sorted by its keys' top bits. One far key leaves the others alike in those.
TEST_P(CpuTopKTest, SortsCloseKeysBesideAFarOne) {
    for (const TENSOR_DATA_TYPE type : {X_FLOAT, X_DOUBLE, X_INT, X_INT64}) {
        for (const int64_t n : {32, 33, 64, 65, 128, 129, 255, 256}) {
            // Row r falls but for one rise after item r, so that each place in the list gets its turn.
            Rows rows(type, n - 2, n, 1);
            for (int64_t r = 0; r < rows.outer; ++r) {
                for (int64_t i = 0; i < n; ++i) rows.SetBits(r * n + i, 2 * (n - i));
                rows.SetBits(r * n + r + 1, 2 * (n - r) + 1);
                rows.SetBits(r * n + n - 1, std::uint64_t{0x7E} << (8 * UnitSize(type) - 8));
            }
            CheckRows({.type = type, .outer = rows.outer, .n = n, .k = n, .family = TopKAlgorithm::Sort},
                      rows);
        }
    }
}

TEST_P(CpuTopKTest, AnyGuessAtTheGroupsBoundGivesTheSameWinners) {
    namespace cpu = select::cpu;
    constexpr int kItems = 16384;
    constexpr int kBest = 40;
    // Each group of 32 ends with its position and is otherwise 0, so the winners need kBest groups.
    alignas(64) static std::array<std::int32_t, kItems> items;
    for (int i = 31; i < kItems; i += 32) items[i] = i;
    static int guessed = 0;
    static int guesses = 0;
    auto kernels = cpu::ChooseKernels<std::int32_t>(cpu::FormatOf(X_INT, true));
    kernels.guessBound = [](const std::byte* /*maxima*/, int64_t /*count*/, int64_t /*k*/) {
        ++guesses;
        return guessed;
    };
    for (const int groupsAbove : {0, 1, kBest - 1, kBest, kBest + 1, kItems / 32}) {
        guessed = kItems - 32 * groupsAbove;
        guesses = 0;
        std::vector<std::vector<std::int32_t>> room(6, std::vector<std::int32_t>(2 * kItems));
        const cpu::Selector<std::int32_t> selector(
            kernels, TopKAlgorithm::Heap, {kBest, kItems, kItems / 32}, {room[0].data(), room[1].data()},
            reinterpret_cast<std::byte*>(room[2].data()), room[3].data());
        cpu::RowState<std::int32_t> row{{room[4].data(), room[5].data()}};
        selector.Feed(row, reinterpret_cast<const std::byte*>(items.data()), kItems, 0);
        const auto best = selector.Finish(row.list, true);
        EXPECT_EQ(guesses, 1);
        ASSERT_EQ(best.count, kBest) << groupsAbove;
        for (int i = 0; i < kBest; ++i) EXPECT_EQ(best.positions[i], kItems - 1 - 32 * i) << groupsAbove;
    }
}

TEST_P(CpuTopKTest, MatchesOnSeededProblems) {
    std::mt19937_64 random(GetParam());
    const auto pick = [&](const auto& from) { return from[random() % from.size()]; };
    // Small numbers are as likely as large ones.
    const auto upTo = [&](int64_t most) {
        const int64_t scale = std::max<int64_t>(1, most >> random() % std::bit_width<std::uint64_t>(most));
        return scale - static_cast<int64_t>(random() % (scale / 2 + 1));
    };
    for (int round = 0; round < 800 && !HasFailure(); ++round) {
        Case c{.type = pick(kTypes), .n = upTo(round % 2 == 0 ? 100000 : 3000)};
        c.inner = random() % 2 == 0 ? 1 : upTo(std::min<int64_t>(150, 200000 / c.n));
        c.outer = upTo(std::clamp<int64_t>(100000 / c.n / c.inner, 1, 70));
        c.k = upTo(c.n);
        c.data = pick(kAllDataKinds);
        c.largest = random() % 2 == 0;
        c.sorted = random() % 3 != 0;
        c.family = random() % 2 == 0 ? TopKAlgorithm::Auto : pick(kFamilies);
        c.threads = static_cast<int>(upTo(7));
        c.input = static_cast<Placement>(random() % 8 % 5);
        c.output = static_cast<Placement>(random() % 5);
        c.lengths = random() % 4 == 0;
        c.wideIntegers = random() % 2 == 0;
        c.seed = random();
        Check(c);
    }
}

TEST_P(CpuTopKTest, GroupMaximaFollowTheOrderOnEveryKindOfData) {
    for (const TENSOR_DATA_TYPE type : kTypes) {
        for (const DataKind data : kAllDataKinds) {
            for (const bool largest : {true, false}) {
                EXPECT_GT(
                    Check({.type = type, .outer = 3, .n = 5003, .k = 7, .data = data, .largest = largest})
                        .groups,
                    0);
            }
        }
    }
}

// A block of floats takes one pass, two, or the NaN pass, by its signs.
TEST_P(CpuTopKTest, GroupMaximaFollowChangesOfSign) {
    for (const TENSOR_DATA_TYPE type : {X_FLOAT16, X_BFLOAT16, X_FLOAT, X_DOUBLE}) {
        const std::uint64_t sign = SignBit(type);
        const std::uint64_t infinity = GreatestBits(type);
        for (std::uint64_t seed = 0; seed < 24; ++seed) {
            Rows rows = MakeRows(type, 1, 40000, 1, DataKind::Normal, seed);
            std::mt19937_64 random(seed);
            for (int64_t i = 0; i < rows.n; ++i) {
                const bool negative = seed % 3 == 2 ? i / 9000 % 2 == 0 : seed % 3 == 1;
                rows.SetBits(i, (rows.Bits(i) & ~sign) | (negative ? sign : 0));
            }
            for (const std::uint64_t rare :
                 {std::uint64_t{0}, std::uint64_t{1}, infinity, infinity + 1, sign - 1}) {
                rows.SetBits(static_cast<int64_t>(random() % rows.n), rare);
                rows.SetBits(static_cast<int64_t>(random() % rows.n), rare | sign);
            }
            CheckRows({.type = type,
                       .n = rows.n,
                       .k = 1 + static_cast<int64_t>(seed),
                       .largest = seed % 2 == 0,
                       .seed = seed},
                      rows);
        }
    }
}

TEST_P(CpuTopKTest, MatchesOnBothSidesOfEachThreshold) {
    struct Edge {
        int64_t outer, n, inner, k;
    };
    const std::vector<Edge> edges = {
        {33, 64, 1, 4},      // lanes: insertions against networks, and a second strip
        {65, 32, 1, 16},     // lanes: a second tile, and columns in registers
        {1, 128, 33, 64},    // lanes: a longer strip
        {1, 32, 1, 8},       // sets: two items in each
        {1, 768, 1, 128},    // sets: more than are ranked in one go
        {1, 32, 1, 3},       // the pairwise cut
        {1, 512, 1, 4},      // groups: the row's length
        {1, 4800, 1, 100},   // groups: three for two winners
        {1, 2048, 1, 300},   // the list's least capacity, and the larger sample
        {1, 2400, 1, 600},   // a capacity of 4k
        {1, 32, 1, 32},      // comparing all pairs against a network
        {1, 128, 1, 128},    // a network in registers
        {1, 512, 1, 512},    // sorting by top bits
        {1, 4096, 1, 4096},  // a network against counting and VQSort
        {1, 32768, 1, 5},    // the Sort family's batch
        {1, 2048, 33, 3},    // a tile's length
    };
    for (const Edge& edge : edges) {
        for (int step = 0; step < 9; ++step) {
            const int64_t n = edge.n + step % 3 - 1;
            const int64_t k = std::min(n, edge.k + step / 3 - 1);
            for (const TopKAlgorithm family :
                 {TopKAlgorithm::Auto, TopKAlgorithm::Radix, TopKAlgorithm::Sort}) {
                Check({.type = X_FLOAT,
                       .outer = edge.outer,
                       .n = n,
                       .inner = edge.inner,
                       .k = k,
                       .data = DataKind::Ties,
                       .family = family});
            }
            Check({.type = X_DOUBLE,
                   .outer = edge.outer,
                   .n = n,
                   .inner = edge.inner,
                   .k = k,
                   .sorted = false});
        }
    }
}

TEST_P(CpuTopKTest, RowsInLanesMatchForEveryHeightOfColumnAndKindOfData) {
    std::uint64_t seed = 0;
    for (const TENSOR_DATA_TYPE type : {X_INT8, X_FLOAT16, X_FLOAT}) {
        for (const int64_t k : {1, 2, 3, 4, 7, 16, 17, 40, 128}) {
            for (const DataKind data : kAllDataKinds) {
                const bool isStrided = ++seed % 2 == 0 || k > 40;
                const CpuPlan plan = Check({.type = type,
                                            .outer = isStrided ? 1 : 35,
                                            .n = isStrided ? 150 : 77,
                                            .inner = isStrided ? 35 : 1,
                                            .k = k,
                                            .data = data,
                                            .largest = seed % 3 != 0,
                                            .wideIntegers = seed % 5 == 0,
                                            .seed = seed});
                EXPECT_TRUE(plan.inLanes);
            }
        }
    }
}

// No tensor of a test is long enough to have the positions that leave a word no bit to spare.
TEST_P(CpuTopKTest, SortsKeysOfAnyRangeBesidePositionsOfAnyWidth) {
    namespace cpu = select::cpu;
    std::mt19937_64 random(GetParam());
    const auto check = [&]<class Key>(Key least, int keyBits, int positionBits, int64_t count) {
        std::vector<std::pair<Key, Key>> expected;
        for (int64_t i = 0; i < count; ++i) {
            const std::uint64_t bits = i < 2 ? -i : random();
            expected.emplace_back(least + (bits >> (64 - keyBits)), (int64_t{1} << positionBits) - count + i);
        }
        std::vector<Key> keys(count + cpu::kVectorBytes / sizeof(Key));
        std::vector<Key> positions(keys.size());
        std::vector<Key> work(cpu::WorkBytes(count, sizeof(Key)) / sizeof(Key));
        for (int64_t i = 0; i < count; ++i) std::tie(keys[i], positions[i]) = expected[i];
        std::ranges::stable_sort(expected, std::greater(), &std::pair<Key, Key>::first);
        const auto best = cpu::ChooseKernels<Key>({.size = sizeof(Key)})
                              .sort({keys.data(), positions.data(), count}, count - 3, work.data());
        ASSERT_EQ(best.count, count - 3);
        for (int64_t i = 0; i < best.count; ++i) {
            ASSERT_EQ(std::pair(best.keys[i], best.positions[i]), expected[i])
                << keyBits << " and " << positionBits << " bits, place " << i << " of " << count;
        }
    };
    for (const int64_t count : {33, 600, 4097}) {
        for (const int positionBits : {13, 29, 30, 31}) {
            for (const int keyBits : {1, 12, 19, 20, 31, 32})
                check(std::numeric_limits<std::int32_t>::min(), keyBits, positionBits, count);
            for (const int keyBits : {1, 12, 19, 20, 48, 49, 64})
                check(std::numeric_limits<int64_t>::min(), keyBits, positionBits, count);
        }
    }
}

TEST_P(CpuTopKTest, ABoundFromSetsLosesNoWinnerOnAnyKindOfData) {
    std::uint64_t seed = 0;
    for (const TENSOR_DATA_TYPE type : kTypes) {
        for (const DataKind data : kAllDataKinds) {
            for (const auto& [n, k] : {std::pair<int64_t, int64_t>(301, 5), {901, 40}, {6007, 300}}) {
                ++seed;
                const CpuPlan plan = Check({.type = type,
                                            .outer = 2,
                                            .n = n,
                                            .k = k,
                                            .data = data,
                                            .largest = seed % 2 == 0,
                                            .sorted = seed % 5 != 0,
                                            .seed = seed});
                EXPECT_FALSE(plan.inLanes || plan.groups > 0);
            }
        }
    }
}

// The winners crowd one end of each ramp, and a few more lie anywhere.
Rows NoisyRamps(const Case& c, int64_t ramps, bool rises, double noise) {
    std::mt19937_64 random(c.seed);
    std::uniform_real_distribution<double> uniform;
    Rows rows(c.type, 1, c.n, c.inner);
    const int64_t length = c.n / ramps + 1;
    const auto greatest = static_cast<double>(GreatestBits(c.type) >> 1);
    for (int64_t at = 0; at < c.n * c.inner; ++at) {
        const double ramp = static_cast<double>(at / c.inner % length) / static_cast<double>(length);
        const bool isStray = static_cast<int64_t>(random() % (16 * c.n)) < c.k;
        const double height = isStray ? 0.99 : 0.9 * (rises ? ramp : 1 - ramp) + noise * uniform(random);
        rows.SetBits(at, static_cast<std::uint64_t>((c.largest ? height : 1 - height) * greatest));
    }
    return rows;
}

// The first three shapes are searched by their groups, and the last is not.
TEST_P(CpuTopKTest, ABoundFromACrowdLosesNoWinnerOutsideIt) {
    const std::array<std::pair<int64_t, int64_t>, 4> shapes = {
        {{9001, 7}, {40003, 90}, {150001, 600}, {5003, 230}}};
    std::mt19937_64 random(1);
    for (const TENSOR_DATA_TYPE type : kTypes) {
        for (const auto& [n, k] : shapes) {
            for (const bool rises : {false, true}) {
                for (const double noise : {0.001, 0.09}) {
                    const Case c{.type = type,
                                 .n = n,
                                 .inner = random() % 4 == 0 ? 2 : 1,
                                 .k = k,
                                 .largest = random() % 2 == 0,
                                 .sorted = random() % 2 == 0,
                                 .seed = random()};
                    const CpuPlan plan = CheckRows(c, NoisyRamps(c, random() % 3 == 0 ? 3 : 1, rises, noise));
                    EXPECT_TRUE(c.inner > 1 || (plan.groups > 0) == (n != shapes.back().first));
                }
            }
        }
    }
}

TEST_P(CpuTopKTest, CarriesItsBoundFromOneChunkOfGroupsToTheNext) {
    constexpr int64_t kN = 1100000;
    for (const DataKind data :
         {DataKind::Normal, DataKind::Ascending, DataKind::FewValued, DataKind::NanPayloads}) {
        const CpuPlan plan = Check({.n = kN, .k = 9, .data = data});
        EXPECT_LT(plan.groups * select::cpu::kMaxGroupItems, kN);
    }
}

TEST_P(CpuTopKTest, RadixSelectTakesOverFromPoorPivots) {
    constexpr int64_t kN = 2000;
    constexpr int64_t kK = 70;
    const Ranks ranks = FoolPivots(kN);
    std::vector<std::int32_t> keys(ranks.begin(), ranks.end());
    keys.resize(kN + select::cpu::kVectorBytes);
    std::vector<std::int32_t> work(keys.size());
    select::cpu::Cut<std::int32_t> cut{};
    ASSERT_FALSE(select::cpu::ChooseKernels<std::int32_t>({}).findCut(keys.data(), kN, kK, work.data(), cut));

    Rows rows(X_INT, 1, kN, 1);
    std::memcpy(rows.bytes.data(), keys.data(), rows.bytes.size());
    EXPECT_EQ(CheckRows({.type = X_INT, .n = kN, .k = kK}, rows).groups, 0);
}

// A network orders its wide words as doubles, so none of them may be a NaN or a denormal.
TEST_P(CpuTopKTest, RaisesNoFloatingPointFlag) {
    const auto runWatching = [](const topk::Problem& problem, const CpuPlan& plan, void* scratch) {
        std::feclearexcept(FE_ALL_EXCEPT);
        topk::RunCpu(problem, plan, scratch);
        EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), 0);
    };
    for (const TENSOR_DATA_TYPE type : {X_FLOAT, X_DOUBLE, X_INT}) {
        for (const DataKind data : kAllDataKinds) {
            Check({.type = type, .outer = 33, .n = 70, .k = 4, .data = data}, runWatching);
            Check({.type = type, .n = 700, .k = 600, .data = data}, runWatching);
        }
    }
}

TEST_P(CpuTopKTest, SortsWideKeysThatDifferOnlyInTheirLowBits) {
    Rows rows(X_INT64, 1, 3000, 1);
    std::mt19937_64 random(1);
    for (int64_t i = 0; i < rows.n; ++i) rows.SetBits(i, random() % 16 << 60 | random() % 700);
    CheckRows({.type = X_INT64, .n = rows.n, .k = rows.n}, rows);
    CheckRows({.type = X_INT64, .n = rows.n, .k = 2000, .largest = false}, rows);
    CheckRows({.type = X_INT64, .n = rows.n, .k = 400, .largest = false}, rows);
}

TEST(CpuTopKThreadsTest, MergesPiecesOfRaggedAndStridedRows) {
    for (std::uint64_t seed = 0; seed < 16; ++seed) {
        const CpuPlan plan = Check({.type = kTypes[seed % kTypes.size()],
                                    .outer = 1,
                                    .n = 300000,
                                    .inner = 3,
                                    .k = 150,
                                    .data = kAllDataKinds[seed],
                                    .sorted = seed % 3 != 0,
                                    .family = kFamilies[seed / 4],
                                    .threads = 5,
                                    .input = seed % 2 == 0 ? Placement::Dense : Placement::Reversed,
                                    .lengths = seed % 4 < 2,
                                    .seed = seed});
        EXPECT_GT(plan.pieces, 1);
    }
}

TEST(CpuTopKThreadsTest, IsRightWhenOpenMpGivesFewerThreadsThanPlanned) {
    const int levels = omp_get_max_active_levels();
    omp_set_max_active_levels(1);
    const auto runNested = [](const topk::Problem& problem, const CpuPlan& plan, void* scratch) {
#pragma omp parallel num_threads(2)
#pragma omp single
        {
            EXPECT_TRUE(omp_get_num_threads() == 1 || core::CpuThreads() == 1);
            topk::RunCpu(problem, plan, scratch);
        }
    };
    EXPECT_EQ(Check({.n = 500000, .k = 20, .threads = 4}, runNested).pieces, 4);
    EXPECT_EQ(Check({.outer = 400, .n = 1000, .k = 20, .threads = 4}, runNested).threads, 4);
    omp_set_max_active_levels(levels);
}

#ifdef __SSE__
TEST_P(CpuTopKTest, KeepsDenormalsWhenTheHostFlushesThem) {
    const auto runFlushing = [](const topk::Problem& problem, const CpuPlan& plan, void* scratch) {
        constexpr unsigned kFlushToZeroAndDenormalsAreZero = 0x8040;
        const unsigned before = _mm_getcsr();
        _mm_setcsr(before | kFlushToZeroAndDenormalsAreZero);
        topk::RunCpu(problem, plan, scratch);
        _mm_setcsr(before);
    };
    for (const TENSOR_DATA_TYPE type : {X_FLOAT, X_DOUBLE, X_BFLOAT16}) {
        for (const int64_t n : {12, 400, 9000}) {
            Check({.type = type, .outer = 9, .n = n, .k = 10, .data = DataKind::Denormals}, runFlushing);
        }
    }
}
#endif

}  // namespace
}  // namespace kbest::test
