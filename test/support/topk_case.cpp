#include "support/topk_case.h"

#include <gtest/gtest.h>
#include <kbest/devices.h>
#include <kbest/tensor_view.h>

#include <algorithm>
#include <ostream>
#include <random>

#include "support/reference.h"
#include "support/tensors.h"
#include "topk/cuda/planner.h"

namespace kbest::test {
namespace {

TENSOR_DATA_TYPE TypeOf(IntKind kind) { return kind == IntKind::Int64 ? X_INT64 : X_INT; }

const char* NameOf(IntKind kind) { return kind == IntKind::None ? "none" : DataTypeName(TypeOf(kind)); }

struct GuardedTensor {
    GuardedTensor(int devID, const TopKCase& c, std::int64_t length, TENSOR_DATA_TYPE type)
        : memory(devID, c.outer * length * c.inner * UnitSize(type), c.misalignment * UnitSize(type)),
          tensor(WrapTensor(memory.Data(), {c.outer, length, c.inner}, type, devID)) {}

    GuardedMemory memory;
    XTensor tensor;
};

std::vector<std::int64_t> MakeLengths(const TopKCase& c) {
    std::vector<std::int64_t> lengths(c.lengths == IntKind::None ? 0 : c.outer * c.inner);
    std::mt19937_64 random(c.seed);
    for (std::int64_t& length : lengths) {
        const auto draw = static_cast<std::int64_t>(random() >> 1);
        const std::int64_t choices[] = {
            0,  draw % (c.k + 1), c.k - 1 + draw % 3, draw % (c.n + 1), draw % (c.n + 1), c.n - draw % 20,
            c.n};
        length = std::clamp<std::int64_t>(choices[random() % std::size(choices)], 0, c.n);
    }
    return lengths;
}

void ExpectCallMatches(const TopKCase& c, const XTensor& a, const XTensor* lengths,
                       const Selection& expected) {
    SCOPED_TRACE(testing::Message() << "device " << a.devID << ", " << c);
    GuardedTensor values(a.devID, c, c.k, c.dataType);
    GuardedTensor index(a.devID, c, c.k, TypeOf(c.index));
    XTensor* indexOrNull = c.index == IntKind::None ? nullptr : &index.tensor;

    TopKOptions options{.largest = c.largest,
                        .isSorted = c.sorted,
                        .lengths = lengths,
                        .algorithm = c.algorithm,
                        .limits = c.limits};
    const TopKPlan plan = indexOrNull != nullptr ? PlanTopK(a, values.tensor, index.tensor, 1, c.k, options)
                                                 : PlanTopK(a, values.tensor, 1, c.k, options);
    SCOPED_TRACE(testing::Message() << "\n" << plan);
    if (c.algorithm != TopKAlgorithm::Auto) {
        EXPECT_EQ(plan.algorithm, c.algorithm);
    }

    const GuardedMemory scratch(a.devID, plan.scratchBytes);
    options.context.scratch = scratch.Data();
    options.context.scratchBytes = plan.scratchBytes;
    ASSERT_NO_THROW(_TopK(&a, &values.tensor, indexOrNull, 1, c.k, options));
    ASSERT_NO_THROW(options.context.Synchronize());

    EXPECT_TRUE(HoldsSelection(expected, values.tensor, indexOrNull, 1, c.sorted));
    EXPECT_TRUE(values.memory.GuardsAreIntact());
    EXPECT_TRUE(index.memory.GuardsAreIntact());
    EXPECT_TRUE(scratch.GuardsAreIntact());
}

void ExpectFamiliesMatch(int devID, TopKCase c, const Rows& input,
                         const std::vector<TopKAlgorithm>& families) {
    c.dataType = input.dataType;
    c.outer = input.outer;
    c.n = input.n;
    c.inner = input.inner;
    GuardedTensor a(devID, c, c.n, c.dataType);
    a.tensor.SetData(input.bytes.data(), a.tensor.unitNum);

    const std::vector<std::int64_t> lengths = MakeLengths(c);
    std::optional<XTensor> lengthTensor;
    if (c.lengths != IntKind::None) {
        Rows rows(TypeOf(c.lengths), c.outer, 1, c.inner);
        for (std::int64_t row = 0; row < rows.Count(); ++row) rows.SetBits(row, lengths[row]);
        lengthTensor = ToTensor(rows, devID);
    }

    const Selection expected = ReferenceTopK(input, c.k, c.largest, lengths);
    for (const TopKAlgorithm family : families) {
        c.algorithm = family;
        ExpectCallMatches(c, a.tensor, lengthTensor ? &*lengthTensor : nullptr, expected);
    }
    const Rows after = ToRows(a.tensor, 1);
    EXPECT_EQ(std::memcmp(after.bytes.data(), input.bytes.data(), input.bytes.size()), 0)
        << "the input changed: " << c;
    EXPECT_TRUE(a.memory.GuardsAreIntact()) << c;
}

Rows MakeInput(const TopKCase& c) { return MakeRows(c.dataType, c.outer, c.n, c.inner, c.data, c.seed); }

}  // namespace

std::ostream& operator<<(std::ostream& out, const TopKCase& c) {
    out << DataTypeName(c.dataType) << " [" << c.outer << ", " << c.n << ", " << c.inner << "], k " << c.k
        << ", " << (c.largest ? "largest" : "smallest") << ", " << (c.sorted ? "sorted" : "unsorted") << ", "
        << DataKindName(c.data) << ", seed " << c.seed << ", misalignment " << c.misalignment << ", lengths "
        << NameOf(c.lengths) << ", index " << NameOf(c.index) << ", " << TopKAlgorithmName(c.algorithm);
    if (c.limits) out << ", limits of sm_" << c.limits->computeCapability;
    return out;
}

std::vector<TopKAlgorithm> FamiliesThatFit(int devID, TENSOR_DATA_TYPE dataType, std::int64_t k,
                                           const std::optional<DeviceLimits>& limits) {
    std::vector families = {TopKAlgorithm::Auto, TopKAlgorithm::Sort};
    for (const TopKAlgorithm family : {TopKAlgorithm::Heap, TopKAlgorithm::Radix}) {
        if (devID < 0 || k <= topk::MaxK(family, dataType, limits.value_or(GDevs.GetGPU(devID).limits))) {
            families.push_back(family);
        }
    }
    return families;
}

void ExpectTopKMatches(int devID, const TopKCase& c) { ExpectTopKMatches(devID, c, MakeInput(c)); }

void ExpectTopKMatches(int devID, const TopKCase& c, const Rows& input) {
    ExpectFamiliesMatch(devID, c, input, {c.algorithm});
}

void ExpectEveryFamilyMatches(int devID, const TopKCase& c) {
    ExpectEveryFamilyMatches(devID, c, MakeInput(c));
}

void ExpectEveryFamilyMatches(int devID, const TopKCase& c, const Rows& input) {
    ExpectFamiliesMatch(devID, c, input, FamiliesThatFit(devID, input.dataType, c.k, c.limits));
}

}  // namespace kbest::test
