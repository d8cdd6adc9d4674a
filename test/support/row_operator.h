// Checks that the reductions, CumSum and softmax all have to pass.
#pragma once

#include <gmock/gmock.h>
#include <kbest/error.h>
#include <kbest/graph.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_init.h>
#include <kbest/tensor_view.h>
#include <omp.h>

#include <functional>
#include <random>
#include <string>

#include "support/data.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/numbers.h"
#include "support/tensors.h"
#include "support/vector_targets.h"

namespace kbest::test::row_operator {

// A right result, and the size of the numbers that were rounded on the way to it.
struct Expected {
    double value;
    double scale;
};

struct Operator {
    // Makes the output if it is not initialised.
    std::function<void(const XTensor& input, XTensor& output, int dim, const Context& context)> run;
    std::function<std::vector<Expected>(const Numbers& row)> reference;
};

struct Size {
    std::int64_t outer, n, inner;
};

// Both sides of where a vector, a run, a warp, a chunk, a block and a segment end, in rows and in columns.
inline std::vector<Size> BoundarySizes() {
    std::vector<Size> sizes = {{700, 3, 1},   {300, 12, 1},  {70, 100, 1}, {1, 300001, 1}, {3, 5, 70},
                               {2, 33, 2},    {2, 256, 33},  {1, 257, 32}, {1, 1025, 40},  {1, 4096, 8},
                               {1, 4097, 17}, {1, 33000, 3}, {2, 9000, 4}};
    for (const std::int64_t n : {1, 8, 16, 32, 64, 512, 1024, 8192, 16384, 32768}) {
        for (const std::int64_t length : {std::max<std::int64_t>(n - 1, 2), n, n + 1})
            sizes.push_back({n < 8192 ? 9 : 2, length, 1});
    }
    return sizes;
}

// Floats in [-4, 4), or integers in (-128, 128).
inline Rows RandomRows(TENSOR_DATA_TYPE type, Size size, unsigned seed = 1) {
    Rows rows(type, size.outer, size.n, size.inner);
    std::minstd_rand random(seed);
    const double unit = IsInteger(type) ? 0x1p-23 : 0x1.ffffffp-29;
    for (std::int64_t i = 0; i < rows.Count() * rows.n; ++i)
        rows.SetBits(i, Encode(type, (static_cast<double>(random()) - 0x1p30) * unit));
    return rows;
}

inline XTensor Apply(const Operator& op, const XTensor& input, int dim = -1) {
    XTensor output;
    op.run(input, output, dim, {});
    return output;
}

inline bool IsClose(double actual, Expected expected, TENSOR_DATA_TYPE type) {
    if (std::isnan(expected.value)) return std::isnan(actual);
    if (std::isinf(expected.value) || IsInteger(type)) return actual == expected.value;
    double tolerance = expected.scale * (type == X_DOUBLE ? 1e-13 : 1e-6);
    // One rounding to the narrow type.
    if (type == X_FLOAT16) tolerance += std::max(std::abs(expected.value) * 0x1p-11, 0x1p-25);
    if (type == X_BFLOAT16) tolerance += std::abs(expected.value) * 0x1p-8;
    return std::abs(actual - expected.value) <= tolerance;
}

inline testing::AssertionResult MatchesReference(const Operator& op, const Rows& input, int devID) {
    const XTensor output = Apply(op, ToTensor(input, devID), 1);
    Rows actual(output.dataType, input.outer, output.unitNum / input.Count(), input.inner);
    output.GetData(actual.bytes.data(), output.unitNum);
    for (std::int64_t row = 0; row < input.Count(); ++row) {
        const std::vector<Expected> expected = op.reference(NumbersOf(input, row));
        const Numbers numbers = NumbersOf(actual, row);
        if (numbers.size() != expected.size())
            return testing::AssertionFailure() << "shape " << output.ShapeString();
        for (std::size_t i = 0; i < numbers.size(); ++i) {
            if (IsClose(numbers[i], expected[i], actual.dataType)) continue;
            return testing::AssertionFailure()
                   << DataTypeName(input.dataType) << " "
                   << Shape{input.outer, input.n, input.inner}.ToString() << ", row " << row << ", item " << i
                   << ": " << numbers[i] << " is not " << expected[i].value;
        }
    }
    return testing::AssertionSuccess();
}

inline void ExpectRightAtBoundaries(const Operator& op, TENSOR_DATA_TYPE type, int devID) {
    for (const Size size : BoundarySizes()) ASSERT_TRUE(MatchesReference(op, RandomRows(type, size), devID));
}

// A [2, 2, 3, n] view, one of several kinds, in memory that is otherwise filled with one value.
class PlacedView {
public:
    static constexpr int kLayoutCount = 7;

    PlacedView(int layout, std::int64_t n, TENSOR_DATA_TYPE type, int devID)
        : storage_(MakeTensor({32 * (n + 32)}, type, devID)) {
        const std::int64_t padded = (n + 31) / 16 * 16;
        const std::int64_t odd = n | 1;
        const std::vector<std::int64_t> strides[kLayoutCount] = {
            {6 * padded, 3 * padded, padded, 1},  // aligned rows
            {6 * n, 3 * n, n, 1},                 // one element past a boundary
            {6, 3, 1, 12},                        // columns
            {6 * n, 3 * n, 1, 3},                 // few columns
            {12 * n, 6 * n, 2 * n, -2},           // backwards, with gaps
            {8 * odd, 4 * odd, odd, 1},           // two axes of rows
            {9 * odd, 4 * odd, odd, 1}};          // three, which need a copy
        const std::int64_t start = layout == 1 ? 17 : layout == 4 ? 2 * n + 16 : 16;
        storage_.SetDataFixed(kFiller);
        view = WrapStrided(static_cast<std::byte*>(storage_.data) + start * storage_.unitSize, {2, 2, 3, n},
                           strides[layout], type, devID);
    }

    // Overwrites the view.
    bool RestIsIntact() {
        view.SetDataFixed(kFiller);
        const Rows all = Flatten(storage_);
        Rows filler(all.dataType, 1, 1, 1);
        filler.SetBits(0, Encode(all.dataType, kFiller));
        const std::size_t unit = filler.bytes.size();
        return all.Bits(0) == filler.Bits(0) &&
               std::memcmp(all.bytes.data(), all.bytes.data() + unit, all.bytes.size() - unit) == 0;
    }

    XTensor view;

private:
    static constexpr int kFiller = 77;

    XTensor storage_;
};

// Strides, alignment and work in place change no bit, and nothing around the output is written.
inline void ExpectSameBitsInEveryLayout(const Operator& op, TENSOR_DATA_TYPE type, int devID) {
    for (const std::int64_t n : {7, 48, 1001, 5000, 33008}) {
        const XTensor dense = ReshapeView(ToTensor(RandomRows(type, {12, n, 1}), devID), {2, 2, 3, n});
        const XTensor expected = Apply(op, dense);
        const std::int64_t outputLength = expected.unitNum / 12;
        for (int layout = 0; layout < PlacedView::kLayoutCount; ++layout) {
            SCOPED_TRACE(MakeMessage(DataTypeName(type), ", n ", n, ", layout ", layout));
            PlacedView input(layout, n, type, devID);
            CopyValues(dense, input.view);
            PlacedView output((layout + (n < 2000 ? 1 : 0)) % PlacedView::kLayoutCount, outputLength,
                              expected.dataType, devID);
            op.run(input.view, output.view, 3, {});
            ASSERT_TRUE(HaveSameBits(output.view, expected));
            ASSERT_TRUE(output.RestIsIntact());
            if (outputLength != n || expected.dataType != type) continue;
            op.run(input.view, input.view, 3, {});
            ASSERT_TRUE(HaveSameBits(input.view, expected));
            ASSERT_TRUE(input.RestIsIntact());
        }
    }
}

// A row has the same bits alone and among others, which changes the plan, and on any number of threads.
inline void ExpectSameBitsInEveryBatch(const Operator& op, int devID) {
    const int usualThreads = omp_get_max_threads();
    for (const Size size : {Size{500, 11, 1}, Size{500, 100, 1}, Size{410, 20001, 1}, Size{33, 270001, 1}}) {
        const XTensor row = SelectView(ToTensor(RandomRows(X_FLOAT, {1, size.n, 1}), devID), 2, 0);
        const XTensor batch =
            WrapStrided(row.data, {devID < 0 ? 5 : size.outer, size.n}, {0, 1}, X_FLOAT, devID);
        const XTensor alone = Apply(op, row);
        for (const int threads : {1, 3}) {
            omp_set_num_threads(threads);
            EXPECT_TRUE(HaveSameBits(Apply(op, row), alone)) << size.n;
            EXPECT_TRUE(HaveSameBits(SelectView(Apply(op, batch), 0, batch.dimSize[0] - 1), alone)) << size.n;
        }
        omp_set_num_threads(usualThreads);
    }
}

// The documented amount of the caller's own scratch is enough, whatever it holds.
inline void ExpectToStayInItsScratch(const Operator& op, int devID) {
    for (const Size size : {Size{1, 300001, 1}, Size{1, 5000, 9}}) {
        const XTensor input = ToTensor(RandomRows(X_FLOAT, size), devID);
        const auto bytes = static_cast<std::size_t>(input.unitNum / 2 + 1024);
        const GuardedMemory scratch(devID, bytes);
        XTensor output;
        op.run(input, output, 1, {.scratch = scratch.Data(), .scratchBytes = bytes});
        EXPECT_TRUE(HaveSameBits(output, Apply(op, input, 1)));
        EXPECT_TRUE(scratch.GuardsAreIntact());
    }
}

// On GPU 0.
inline void ExpectToReplayInAGraph(const Operator& op) {
    const Context context{.stream = Stream::Create(0)};
    for (const Size size : {Size{40, 1000, 1}, Size{2, 100000, 1}, Size{1, 5000, 9}}) {
        XTensor input = ToTensor(RandomRows(X_FLOAT, size), 0);
        XTensor output = Apply(op, input, 1);
        Context{}.Synchronize();
        const Graph graph = Graph::Capture(context.stream, [&] { op.run(input, output, 1, context); });
        for (const unsigned seed : {2U, 3U}) {
            input.SetData(RandomRows(X_FLOAT, size, seed).bytes.data(), input.unitNum);
            graph.Launch();
            context.Synchronize();
            EXPECT_TRUE(HaveSameBits(output, Apply(op, input, 1))) << size.n;
        }
    }
}

}  // namespace kbest::test::row_operator
