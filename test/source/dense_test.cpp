// Dense and PackedWeight. dense_stage_test.cpp has the sweeps over sizes.
#include <kbest/kbest.h>
#include <omp.h>

#include <cstdlib>

#include "core/threads.h"
#include "support/contexts.h"
#include "support/dense_reference.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/views.h"

namespace kbest::test::dense_test {

using DenseTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(DenseTest);

std::array<TENSOR_DATA_TYPE, 3> PackedTypes(int devID) {
    return {X_FLOAT, X_BFLOAT16, devID < 0 ? X_INT8 : X_FLOAT16};
}

XTensor Uniform(const Shape& shape, double bound, int devID, std::mt19937_64& random,
                TENSOR_DATA_TYPE type = X_FLOAT, Layout layout = Layout::Dense) {
    XTensor tensor = MarkedView(shape, type, devID, layout);
    SeedRandom(random());
    tensor.SetDataRand(static_cast<float>(-bound), static_cast<float>(bound));
    return tensor;
}

TEST_P(DenseTest, TakesAnyStridesAndTypes) {
    std::mt19937_64 random(1);
    const auto anyType = [&] { return kFloatTypes[random() % kFloatTypes.size()]; };
    for (int round = 0; round < 200; ++round) {
        Sizes sizes = RandomSizes(1 + round % 4, {1, 2, 3, 5}, random);
        const std::int64_t inputs = sizes.back() = RandomSizes(1, {1, 8, 21, 40}, random)[0];
        const std::int64_t outputs = RandomSizes(1, {1, 3, 16, 45, 72}, random)[0];
        const TENSOR_DATA_TYPE type = anyType();
        RandomView input(sizes, anyType(), devID, random);
        RandomView weight({outputs, inputs}, type, devID, random);
        RandomView gate({outputs, inputs}, type, devID, random);
        RandomView bias({outputs}, anyType(), devID, random);
        RandomView gateBias({outputs}, anyType(), devID, random);
        sizes.back() = outputs;
        RandomView output(sizes, anyType(), devID, random);
        RandomView apart(sizes, anyType(), devID, random);
        XTensor& residual = random() % 2 == 0 ? output.view : apart.view;

        // Small whole numbers make every sum exact.
        DenseOptions options{.activation = random() % 2 == 0 ? Activation::None : Activation::Relu};
        const auto maybe = [&](XTensor& tensor, const XTensor*& option) {
            if (random() % 2 == 0) return Numbers{};
            option = &tensor;
            return FillRandomly(tensor, -2, 2, random);
        };
        const Numbers rows = FillRandomly(input.view, -2, 2, random);
        const Numbers sums = LinearReference(rows, FillRandomly(weight.view, -2, 2, random),
                                             maybe(bias.view, options.bias), inputs);
        Numbers gates = maybe(gate.view, options.gate);
        if (!gates.empty())
            gates = LinearReference(rows, gates, maybe(gateBias.view, options.gateBias), inputs);
        const Numbers expected =
            EpilogueReference(sums, options.activation, gates, maybe(residual, options.residual));

        if (round % 3 == 0) {
            const PackedWeight packed(weight.view, PackedTypes(devID)[round % 2],
                                      {.gate = std::exchange(options.gate, nullptr)});
            Dense(input.view, packed, output.view, options);
        } else {
            Dense(input.view, weight.view, output.view, options);
        }
        ASSERT_TRUE(Holds(output.view, expected)) << "round " << round;
        ASSERT_TRUE(output.GapsAreIntact()) << "round " << round;
    }
}

TEST_P(DenseTest, HasThreeFormsAndAPackedWeightIsACopy) {
    const XTensor input = TensorOf({1, 2, 2}, Numbers{1, 2, 3, 4}, devID, X_FLOAT16);
    XTensor weight = TensorOf({3, 2}, Numbers{1, 0, 0, 1, 2, -1}, devID, X_DOUBLE);
    const Numbers expected{1, 2, 0, 3, 4, 2};
    const PackedWeight packed(weight, X_BFLOAT16);
    const XTensor plain = TensorOf({3, 2}, NumbersOf(weight), devID);
    weight.SetDataFixed(9);
    EXPECT_EQ(
        std::tuple(packed.Outputs(), packed.Inputs(), packed.DataType(), packed.DevID(), packed.HasGate()),
        std::tuple(3, 2, X_BFLOAT16, devID, false));
    for (const XTensor& made : {Dense(input, packed), Dense(input, plain)}) {
        EXPECT_EQ(made.GetShape(), (Shape{1, 2, 3}));
        EXPECT_EQ(made.dataType, X_FLOAT16);
        EXPECT_TRUE(Holds(made, expected));
    }
    XTensor first = Marked({1, 2, 3}, X_FLOAT, devID);
    XTensor second = Marked({1, 2, 3}, X_FLOAT, devID);
    _Dense(&input, &packed, &first);
    _Dense(&input, &plain, &second);
    EXPECT_TRUE(Holds(first, expected));
    EXPECT_TRUE(Holds(second, expected));
    EXPECT_EQ(Dense(Marked({0, 2}, X_FLOAT, devID), packed).GetShape(), (Shape{0, 3}));
    EXPECT_EQ(Dense(input, Marked({0, 2}, X_FLOAT, devID)).GetShape(), (Shape{1, 2, 0}));
}

TEST_P(DenseTest, ActivationsAreAccurateOverTheWholeRange) {
    Numbers values{1e30, -1e30, 3e38, -3e38, 100, -100, 1e-20};
    for (int i = -1200; i <= 1200; ++i) values.push_back(i / 100.0);
    const XTensor weight = TensorOf({std::ssize(values), 1}, values, devID);
    const XTensor one = TensorOf({1}, Numbers{1}, devID);
    const XTensor nan = TensorOf({1}, Numbers{kNan}, devID);
    for (const Activation activation : kActivations) {
        SCOPED_TRACE(static_cast<int>(activation));
        const Numbers expected = EpilogueReference(NumbersOf(weight), activation, {}, {});
        ForEachDenseKernel(devID, [&] {
            EXPECT_TRUE(AreClose(NumbersOf(Dense(one, weight, {.activation = activation})), expected, 2e-6));
            EXPECT_THAT(NumbersOf(Dense(nan, SliceView(weight, 0, 0, 3), {.activation = activation})),
                        testing::Each(testing::IsNan()));
        });
    }
}

// Both are copied to scratch, where they have one address while the call is measured.
TEST_P(DenseTest, AStridedResidualAndOutputStayWithinTheScratch) {
    std::mt19937_64 random(3);
    const XTensor weight = Uniform({300, 21}, 0.2, devID, random);
    const XTensor input = Uniform({400, 21}, 1, devID, random);
    const XTensor residual = TransposeView(Uniform({300, 400}, 1, devID, random), 0, 1);
    XTensor output = TransposeView(MakeTensor({300, 400}, X_FLOAT, devID), 0, 1);
    const auto call = [&](const Context& context) {
        Dense(input, weight, output, {.residual = &residual, .context = context});
    };
    std::size_t bytes = 0;
    call({.dryRun = &bytes});
    RunInOwnContext(devID, bytes, call);
    const XTensor dense = residual;
    EXPECT_TRUE(AreClose(NumbersOf(output), NumbersOf(Dense(input, weight, {.residual = &dense})), 1e-5));
    // An overrun would push cuBLAS's workspace past the guards unseen, so the room for the sums is counted
    // too.
    const std::size_t workspace =
        devID >= 0 && GDevs.GetGPU(devID).limits.computeCapability >= 90 ? 32 << 20 : 0;
    EXPECT_GE(bytes, workspace + (devID < 0 ? 2 : 3) * output.GetDataSizeInChar());
}

TEST_P(DenseTest, ARowThatIsNotFiniteSpoilsNoOther) {
    std::mt19937_64 random(2);
    const XTensor weight = Uniform({40, 72}, 0.2, devID, random);
    const XTensor clean = Uniform({7, 72}, 1, devID, random);
    XTensor input = clean;
    input.Set2D(kNan, 1, 71);
    input.Set2D(kInf, 2, 0);
    input.Set2D(-kInf, 4, 33);
    SelectView(input, 0, 5).SetZeroAll();
    for (const TENSOR_DATA_TYPE type : PackedTypes(devID)) {
        SCOPED_TRACE(DataTypeName(type));
        const PackedWeight packed(weight, type);
        ForEachDenseKernel(devID, [&] {
            const XTensor expected = Dense(clean, packed);
            const XTensor found = Dense(input, packed);
            for (const int row : {0, 3, 6})
                EXPECT_TRUE(HaveSameBits(SelectView(found, 0, row), SelectView(expected, 0, row)));
            for (const int row : {1, 2, 4}) {
                for (const double value : NumbersOf(SelectView(found, 0, row)))
                    ASSERT_TRUE(row == 1 || type == X_INT8 ? std::isnan(value) : !std::isfinite(value))
                        << row;
            }
            EXPECT_TRUE(Holds(SelectView(found, 0, 5), Numbers(40, 0)));
        });
    }
}

TEST(DenseCpuTest, ARowsBitsDependNeitherOnTheOtherRowsNorOnTheThreads) {
    constexpr std::int64_t kRows = 101, kInputs = 790, kOutputs = 133;
    std::mt19937_64 random(3);
    const XTensor input = Uniform({kRows, kInputs}, 1, -1, random);
    const XTensor bias = Uniform({kOutputs}, 1, -1, random);
    const DenseOptions options{.bias = &bias, .activation = Activation::Gelu};
    const core::ThreadCount restoresThreads(1);
    const auto check = [&](const auto& weight) {
        ForEachDenseKernel(-1, [&] {
            omp_set_num_threads(1);
            const XTensor all = Dense(input, weight, options);
            for (const auto& [threads, begin, end] :
                 {std::tuple{1, 100, 101}, {1, 7, 9}, {1, 1, 4}, {3, 3, 19}, {4, 0, 101}}) {
                omp_set_num_threads(threads);
                EXPECT_TRUE(HaveSameBits(Dense(SliceView(input, 0, begin, end), weight, options),
                                         SliceView(all, 0, begin, end)))
                    << "rows " << begin << " to " << end;
            }
        });
    };
    for (const TENSOR_DATA_TYPE type : PackedTypes(-1)) {
        SCOPED_TRACE(DataTypeName(type));
        check(PackedWeight(Uniform({kOutputs, kInputs}, 0.1, -1, random), type));
    }
    for (const TENSOR_DATA_TYPE type : {X_FLOAT, X_BFLOAT16}) {
        for (const Layout layout : {Layout::Dense, Layout::Transposed}) {
            SCOPED_TRACE(
                MakeMessage(DataTypeName(type), " where it lies, in layout ", static_cast<int>(layout)));
            check(Uniform({kOutputs, kInputs}, 0.1, -1, random, type, layout));
        }
    }
}

// Signs are all that differ, so that both the weights and the inputs take the ends of their ranges.
TEST(DenseInt8Test, GivesExactSumsAtTheEndsOfTheRanges) {
    std::mt19937_64 random(4);
    for (const std::int64_t inputs : {64, 4100}) {
        const auto signs = [&](std::int64_t rows) {
            Numbers numbers(rows * inputs, 1);
            for (std::int64_t i = inputs; i < rows * inputs; ++i) {
                const std::int64_t row = i / inputs;
                numbers[i] = row == 1 || (row < 5 ? i >> (row - 2) : random()) % 2 == 0 ? -1 : 1;
            }
            return numbers;
        };
        const Numbers rows = signs(7);
        const Numbers weight = signs(19);
        const XTensor input = TensorOf({7, inputs}, rows, -1);
        const PackedWeight packed(TensorOf({19, inputs}, weight, -1), X_INT8);
        const Numbers expected = LinearReference(rows, weight, {}, inputs);
        ForEachDenseKernel(-1,
                           [&] { EXPECT_TRUE(AreClose(NumbersOf(Dense(input, packed)), expected, 1e-6)); });
    }
}

TEST(DenseInt8Test, NoSumOverflowsWithTheMostInputs) {
    constexpr std::int64_t kInputs = 262144;
    XTensor ones = MakeTensor({1, kInputs});
    ones.SetDataFixed(1);
    const PackedWeight packed(ones, X_INT8);
    ForEachDenseKernel(-1, [&] { EXPECT_TRUE(AreClose(NumbersOf(Dense(ones, packed)), {kInputs}, 1e-6)); });
    EXPECT_REFUSED(PackedWeight(MakeTensor({1, kInputs + 1}), X_INT8),
                   "PackedWeight: the weight has 262145 inputs but the limit for int8 is 262144");
}

TEST(DenseInt8Test, GivesTheSameBitsWithEveryInstructionSetAndAnyThreads) {
    std::mt19937_64 random(5);
    const XTensor weight = Uniform({131, 2101}, 1, -1, random);
    XTensor input = Uniform({9, 2101}, 1, -1, random);
    // Inputs at the top of their range meet every quad of weights, and some rows have outliers.
    SelectView(input, 0, 0).SetDataFixed(3);
    for (const std::int64_t place : {5, 700, 2047, 2048, 2100})
        input.Set2D(static_cast<float>(place), 1 + place % 3, place);
    const core::ThreadCount restoresThreads(1);
    const XTensor expected = Dense(input, PackedWeight(weight, X_INT8));
    omp_set_num_threads(3);
    ForEachDenseKernel(
        -1, [&] { EXPECT_TRUE(HaveSameBits(Dense(input, PackedWeight(weight, X_INT8)), expected)); });
}

// On a processor with AMX, the first kernel is the matrix unit's.
TEST(DenseInt8Test, ManyRowsHaveTheBitsOfSingleOnes) {
    setenv("KBEST_AMX", "1", /*replace=*/0);
    std::mt19937_64 random(7);
    const core::ThreadCount threads(3);
    for (const std::int64_t inputs : {64, 2112}) {
        const PackedWeight weight(Uniform({131, inputs}, 1, -1, random), X_INT8);
        XTensor input = Uniform({49, inputs}, 1, -1, random);
        input.Set2D(50, 17, inputs - 1);
        XTensor expected = MakeTensor({49, 131});
        for (std::int64_t row = 0; row < 49; ++row)
            Dense(SliceView(input, 0, row, row + 1), weight, SliceView(expected, 0, row, row + 1));
        ForEachDenseKernel(-1, [&] {
            for (const std::int64_t rows : {8, 16, 17, 33, 49})
                EXPECT_TRUE(HaveSameBits(Dense(SliceView(input, 0, 0, rows), weight),
                                         SliceView(expected, 0, 0, rows)))
                    << rows;
        });
    }
}

// The root mean square of int8's errors, as a share of that of the right results.
double Int8Error(const XTensor& input, const XTensor& weight) {
    const Numbers expected = LinearReference(NumbersOf(input), NumbersOf(weight), {}, weight.dimSize[1]);
    const Numbers found = NumbersOf(Dense(input, PackedWeight(weight, X_INT8)));
    double errors = 0;
    double squares = 0;
    for (std::size_t i = 0; i < found.size(); ++i) {
        errors += (found[i] - expected[i]) * (found[i] - expected[i]);
        squares += expected[i] * expected[i];
    }
    return std::sqrt(errors / squares);
}

void Scale(XTensor line, double factor) {
    Numbers numbers = NumbersOf(line);
    for (double& number : numbers) number *= factor;
    Fill(line, numbers);
}

TEST(DenseInt8Test, StaysCloseToFloat32WithOneChannelAThousandTimesTheRest) {
    std::mt19937_64 random(6);
    for (const auto& [inInput, inWeight] :
         {std::pair{1.0, 1.0}, {1e3, 1}, {1, 1e3}, {1e3, 1e-3}, {1e-3, 1e3}, {1e3, 0}}) {
        XTensor input = Uniform({8, 512}, 1, -1, random);
        XTensor weight = Uniform({96, 512}, 1, -1, random);
        Scale(SelectView(input, 1, 77), inInput);
        Scale(SelectView(weight, 1, 77), inWeight);
        EXPECT_LT(Int8Error(input, weight), 0.02) << inInput << " and " << inWeight;
    }
}

TEST(DenseInt8Test, AnOutlierLeavesTheOutputsThatIgnoreItAccurate) {
    std::mt19937_64 random(7);
    XTensor input = Uniform({8, 512}, 1, -1, random);
    XTensor weight = Uniform({96, 512}, 1, -1, random);
    for (const std::int64_t place : {3, 510}) {
        Scale(SelectView(input, 1, place), 1000);
        SliceView(SelectView(weight, 1, place), 0, 0, 48).SetZeroAll();
    }
    const Numbers expected = NumbersOf(SliceView(Dense(input, weight), 1, 0, 48));
    // The sums are about 7.5 in size.
    EXPECT_THAT(NumbersOf(SliceView(Dense(input, PackedWeight(weight, X_INT8)), 1, 0, 48)),
                testing::Pointwise(testing::DoubleNear(0.5), expected));
}

// As in an embedding that also gives the logits, where only the differences between outputs count.
TEST(DenseInt8Test, WeightsThatAllOutputsShareCostNoAccuracy) {
    std::mt19937_64 random(11);
    XTensor input = Uniform({5, 100}, 1, -1, random);
    XTensor weight = Uniform({300, 100}, 1, -1, random);
    const auto addToFirstInputs = [](XTensor& matrix, double added) {
        XTensor part = SliceView(matrix, 1, 0, 10);
        Numbers numbers = NumbersOf(part);
        for (double& number : numbers) number += added;
        Fill(part, numbers);
    };
    addToFirstInputs(input, 1);
    addToFirstInputs(weight, 100);
    const Numbers expected = LinearReference(NumbersOf(input), NumbersOf(weight), {}, 100);
    const PackedWeight packed(weight, X_INT8);
    const XTensor found = Dense(input, packed);
    // The outputs differ by about 4.
    EXPECT_THAT(NumbersOf(found), testing::Pointwise(testing::DoubleNear(0.3), expected));
    ForEachDenseKernel(-1, [&] { EXPECT_TRUE(HaveSameBits(Dense(input, packed), found)); });
}

TEST(DenseInt8Test, EachOutputsWeightsAffectOnlyThatOutput) {
    std::mt19937_64 random(8);
    const XTensor input = Uniform({3, 72}, 1, -1, random);
    XTensor weight = Uniform({40, 72}, 0.2, -1, random);
    const Numbers expected = NumbersOf(SliceView(Dense(input, weight), 1, 5, 40));
    weight.Set2D(kNan, 0, 9);
    weight.Set2D(kInf, 1, 70);
    for (const auto& [output, factor] : {std::pair{2, 0.0}, {3, 1e30}, {4, 1e-42}})
        Scale(SelectView(weight, 0, output), factor);
    const XTensor found = Dense(input, PackedWeight(weight, X_INT8));
    EXPECT_THAT(NumbersOf(SliceView(found, 1, 0, 2)), testing::Each(testing::IsNan()));
    EXPECT_TRUE(Holds(SelectView(found, 1, 2), {0, 0, 0}));
    EXPECT_THAT(NumbersOf(SelectView(found, 1, 4)), testing::Each(testing::DoubleNear(0, 1e-37)));
    EXPECT_TRUE(AreClose(NumbersOf(SliceView(found, 1, 5, 40)), expected, 0.04));
}

TEST(DenseInt8Test, TakesRowsOfAnyMagnitude) {
    std::mt19937_64 random(9);
    const XTensor weight = Uniform({24, 200}, 0.01, -1, random);
    for (const double bound : {1e-30, 1e37})
        EXPECT_LT(Int8Error(Uniform({4, 200}, bound, -1, random), weight), 0.02) << bound;
    const XTensor found = Dense(Uniform({4, 200}, 1e-40, -1, random), PackedWeight(weight, X_INT8));
    EXPECT_THAT(NumbersOf(found), testing::Each(testing::DoubleNear(0, 1e-37)));
}

TEST_P(DenseTest, RunsInItsOwnScratchAndInAGraph) {
    std::mt19937_64 random(10);
    for (const std::int64_t rows : {3, 150}) {
        const XTensor input = Uniform({rows, 40}, 1, devID, random, X_BFLOAT16, Layout::Reversed);
        const XTensor weight = Uniform({77, 40}, 0.2, devID, random, X_FLOAT16, Layout::Transposed);
        const XTensor bias = Uniform({77}, 1, devID, random, X_FLOAT, Layout::Spaced);
        const auto check = [&](const auto& anyWeight, const XTensor* gate) {
            XTensor output = Marked({rows, 77}, X_BFLOAT16, devID);
            DenseOptions options{.bias = &bias, .activation = Activation::Silu, .gate = gate};
            const XTensor expected = Dense(input, anyWeight, options);
            const auto call = [&](const Context& context) {
                options.context = context;
                Dense(input, anyWeight, output, options);
            };
            std::size_t bytes = 0;
            call({.dryRun = &bytes});
            EXPECT_TRUE(IsAllMarked(output));
            RunInOwnContext(devID, bytes, call);
            EXPECT_TRUE(HaveSameBits(output, expected));
        };
        check(weight, &weight);
        for (const TENSOR_DATA_TYPE type : PackedTypes(devID))
            check(PackedWeight(weight, type, {.gate = &weight}), nullptr);
    }
}

TEST_P(DenseTest, AWrongCallWritesNothing) {
    const auto make = [&](const Shape& shape, TENSOR_DATA_TYPE type = X_FLOAT) {
        return Marked(shape, type, devID);
    };
    const XTensor input = make({2, 4});
    const XTensor weight = make({9, 4});
    const XTensor half = make({9, 4}, X_FLOAT16);
    const XTensor eight = make({8});
    const XTensor nine = make({9});
    const PackedWeight packed(weight, X_FLOAT);
    XTensor output = make({2, 9});
    const XTensor reversed = SliceView(output, 0, 1, -1, -1);
    EXPECT_REFUSED(Dense(input, make({4, 9}), output),
                   "Dense: the weight has shape [4, 9] but must be [outputs, inputs]");
    EXPECT_REFUSED(Dense(input, nine, output), "the weight has shape [9]");
    EXPECT_REFUSED(Dense(make({2, 5}), packed, output), "the input of shape [2, 5]");
    EXPECT_REFUSED(Dense(make({2, 0}), make({9, 0}), output), "has a width of at least 1");
    EXPECT_REFUSED(Dense(make({2, 4}, X_DOUBLE), weight, output), "the input is float64");
    EXPECT_REFUSED(Dense(input, make({9, 4}, X_INT8), output), "the weight is int8");
    EXPECT_REFUSED(Dense(input, make({8, 4}), output), "the output has shape [2, 9]");
    EXPECT_REFUSED(Dense(input, weight, output, {.bias = &eight}), "the bias has shape [8]");
    EXPECT_REFUSED(Dense(input, weight, output, {.activation = static_cast<Activation>(7)}),
                   "activation is 7");
    EXPECT_REFUSED(Dense(input, weight, output, {.gate = &half}), "the gate is float16");
    EXPECT_REFUSED(Dense(input, weight, output, {.gate = &input}), "the gate has shape [2, 4]");
    EXPECT_REFUSED(Dense(input, packed, output, {.gate = &weight}), "must be given in its PackOptions");
    EXPECT_REFUSED(Dense(input, packed, output, {.gateBias = &nine}), "a gateBias but no gate");
    EXPECT_REFUSED(Dense(input, weight, output, {.residual = &nine}), "the residual has shape [9]");
    EXPECT_REFUSED(Dense(input, weight, output, {.residual = &reversed}), "the output overlaps the residual");
    EXPECT_REFUSED(Dense(output, make({9, 9}), output, {.residual = &output}),
                   "the output overlaps the input");
    EXPECT_REFUSED(_Dense(&input, static_cast<const PackedWeight*>(nullptr), &output),
                   "the weight is a null pointer");
    EXPECT_TRUE(IsAllMarked(output));

    std::size_t bytes = 0;
    EXPECT_REFUSED(
        Dense(ShapeOnly({std::int64_t{1} << 31, 4}, X_FLOAT, devID), packed, {.context = {.dryRun = &bytes}}),
        "number 2147483648 but the limit is 2147483647");
    EXPECT_REFUSED(PackedWeight(weight, X_FLOAT, {.context = {.dryRun = &bytes}}), "has no dry run");
    EXPECT_REFUSED(PackedWeight(weight, devID < 0 ? X_FLOAT16 : X_INT8), "PackedWeight: the packed type on");
    EXPECT_REFUSED(PackedWeight(nine, X_FLOAT), "the weight has shape [9]");
    EXPECT_REFUSED(PackedWeight(make({0, 4}), X_FLOAT), "with at least 1 of each");
    EXPECT_REFUSED(PackedWeight(make({9, 4}, X_INT), X_FLOAT), "the weight is int32");
    EXPECT_REFUSED(PackedWeight(weight, X_FLOAT, {.gate = &input}), "the gate has shape [2, 4]");
}

}  // namespace kbest::test::dense_test
