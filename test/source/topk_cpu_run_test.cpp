// The CPU backend against a stable sort, on every vector target that this machine can run.
#include "select/cpu/vector_targets.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>
#include <omp.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "select/cpu/selector.h"
#include "support/data.h"
#include "support/reference.h"
#include "topk/cpu/cpu_topk.h"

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
constexpr int kFault = 7;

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

// Checks the result, the fault flag, and that nothing else is written. Returns the plan.
CpuPlan Check(const Case& c, decltype(&RunPlainly) run = RunPlainly) {
    SCOPED_TRACE(Describe(c));
    Rows rows = MakeRows(c.type, c.outer, c.n, c.inner, c.data, c.seed);
    const std::vector<int64_t> lengths = MakeLengths(c);
    const std::vector<std::int32_t> narrowLengths(lengths.begin(), lengths.end());
    const Selection expected = ReferenceTopK(rows, c.k, c.largest, lengths);
    Selection result{Rows(c.type, c.outer, c.k, c.inner),
                     Rows(c.wideIntegers ? X_INT64 : X_INT, c.outer, c.k, c.inner)};
    Placed input(rows, c.input, static_cast<int64_t>(c.seed % 67));
    Placed values(result.values, c.output, 1);
    Placed index(result.index, c.output, 1);
    input.Write(rows);

    int fault = 0;
    topk::Problem problem{.dataType = c.type,
                          .outer = c.outer,
                          .n = c.n,
                          .inner = c.inner,
                          .k = c.k,
                          .largest = c.largest,
                          .sorted = c.sorted,
                          .input = input.Data(),
                          .inputStrides = input.strides,
                          .values = values.Data(),
                          .valueStrides = values.strides,
                          .index = index.Data(),
                          .indexStrides = index.strides,
                          .indexIs64 = c.wideIntegers,
                          .lengthStrides = {c.inner, 0, 1},
                          .lengthsAre64 = c.wideIntegers,
                          .faultFlag = &fault,
                          .faultCode = kFault};
    if (c.lengths)
        problem.lengths = c.wideIntegers ? static_cast<const void*>(lengths.data()) : narrowLengths.data();

    const CpuPlan plan = topk::PlanCpu(problem, c.family, c.threads);
    std::vector<std::byte> memory(plan.scratchBytes + 1024, kPoison);
    std::byte* scratch = memory.data() + 256 + -reinterpret_cast<std::uintptr_t>(memory.data()) % 256;
    run(problem, plan, scratch);

    std::fill_n(scratch, plan.scratchBytes, kPoison);
    EXPECT_EQ(std::ranges::count(memory, kPoison), std::ssize(memory));
    EXPECT_TRUE(values.Take(result.values));
    EXPECT_TRUE(index.Take(result.index));
    const bool badLength =
        std::ranges::any_of(lengths, [&](int64_t length) { return length < 0 || length > c.n; });
    EXPECT_EQ(fault, badLength ? kFault : 0);
    for (int64_t row = 0; row < rows.Count() && !testing::Test::HasFailure(); ++row) {
        EXPECT_EQ(Slots(result, row, c.sorted), Slots(expected, row, c.sorted)) << "row " << row;
    }
    return plan;
}

class CpuTopKTest : public testing::TestWithParam<int64_t> {
protected:
    void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
    void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

INSTANTIATE_TEST_SUITE_P(Targets, CpuTopKTest, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

TEST_P(CpuTopKTest, MatchesOnSeededProblems) {
    std::mt19937_64 random(GetParam());
    const auto pick = [&](const auto& from) { return from[random() % from.size()]; };
    // Small numbers are as likely as large ones.
    const auto upTo = [&](int64_t most) {
        const int64_t scale = std::max<int64_t>(1, most >> random() % std::bit_width<std::uint64_t>(most));
        return scale - static_cast<int64_t>(random() % (scale / 2 + 1));
    };
    for (int round = 0; round < 1200 && !HasFailure(); ++round) {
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

}  // namespace
}  // namespace kbest::test
