// Dense as the stage that a model runs, with what only a model asks of it, against float64.
#include <kbest/kbest.h>

#include "core/arguments.h"
#include "matmul/dense/stage.h"
#include "support/dense_reference.h"
#include "support/devices.h"
#include "support/layers.h"
#include "support/views.h"

namespace kbest::test::dense_stage_test {

using DenseStageTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(DenseStageTest);
using DenseTileTest = DenseStageTest;
INSTANTIATE_TEST_SUITE_P(Gpu, DenseTileTest, testing::Values(0));

enum class Weights { kPacked, kBorrowed, kConstant, kTransposed };
enum class Residual { kNone, kApart, kInPlace };

struct Case {
    std::int64_t rows;
    std::int64_t inputs;
    Sizes parts;
    TENSOR_DATA_TYPE type = X_FLOAT;
    Weights weights = Weights::kPacked;
    std::optional<NormKind> norm = {};
    bool keepsNormalised = false;
    bool hasShift = false;
    bool hasBias = false;
    bool hasGate = false;
    float scale = 1;
    Activation activation = Activation::None;
    Residual residual = Residual::kNone;
    TENSOR_DATA_TYPE vectorType = X_FLOAT;
    TENSOR_DATA_TYPE outputType = X_FLOAT;
    std::int64_t gap = 0;  // after each row of the input, the residual and the output
};

std::ostream& operator<<(std::ostream& out, const Case& c) {
    return out << c.rows << " x " << c.inputs << " x " << testing::PrintToString(c.parts) << ' '
               << DataTypeName(c.type) << " to " << DataTypeName(c.outputType) << ", weights "
               << static_cast<int>(c.weights) << ", norm " << (c.norm ? static_cast<int>(*c.norm) : -1)
               << ", bias " << c.hasBias << ", gate " << c.hasGate << ", activation "
               << static_cast<int>(c.activation) << ", residual " << static_cast<int>(c.residual) << ", gap "
               << c.gap;
}

constexpr float kEpsilon = 0.01F;
constexpr float kGainOffset = 1;

// A case's random tensors, its problem, and the results that it should have.
class Trial {
public:
    Trial(const Case& c, int devID, std::mt19937_64& random) : case_(c), devID_(devID), random_(random) {
        const std::int64_t columns = std::accumulate(c.parts.begin(), c.parts.end(), std::int64_t{0});
        input_ = Rows(c.inputs, c.norm || c.type == X_INT8 ? X_FLOAT : c.type);
        output_ = Rows(columns, c.outputType);
        problem_ = dense::Problem{.input = core::TableOf(input_, 1),
                                  .scale = c.scale,
                                  .activation = c.activation,
                                  .output = core::TableOf(output_, 1)};
        rows_ = FillUniformly(input_, 1.7, random);
        if (c.norm) AddNorm();
        if (c.residual != Residual::kNone) {
            residual_ = c.residual == Residual::kInPlace ? View(output_) : Rows(columns, c.vectorType);
            added_ = FillUniformly(residual_, 1, random);
            problem_.residual = core::TableOf(residual_, 1);
        }
        AddWeights();
    }

    void Check() {
        if (case_.residual == Residual::kInPlace) {
            Fill(output_, added_);
        } else {
            output_.SetDataFixed(kNan);
        }
        const Context context;
        const core::Arguments call("Test", {&input_, "the input"}, context);
        core::Stages::Run(call, [&](core::Stages& stages) { dense::Apply(stages, problem_); });
        // A gate multiplies the error of one sum by the other.
        const double tolerance = DenseTolerance({case_.type, case_.outputType}) * (case_.hasGate ? 3 : 1);
        EXPECT_TRUE(AreClose(NumbersOf(output_), expected_, tolerance));
        if (case_.norm && case_.keepsNormalised) {
            EXPECT_TRUE(AreClose(NumbersOf(normalised_), rows_, DenseTolerance({X_FLOAT})));
        }
        for (const XTensor& gap : gaps_) EXPECT_TRUE(IsAllMarked(gap));
    }

private:
    XTensor Rows(std::int64_t length, TENSOR_DATA_TYPE type) {
        XTensor wide = Marked({case_.rows, length + case_.gap}, type, devID_);
        if (case_.gap > 0) gaps_.push_back(SliceView(wide, 1, length, length + case_.gap));
        return SliceView(wide, 1, 0, length);
    }

    Numbers AddVector(std::int64_t length, core::Row& row) {
        XTensor& vector = vectors_.emplace_back(MakeTensor({length}, case_.vectorType, devID_));
        row = core::TableOf(vector, 0)(0);
        return FillUniformly(vector, 0.5, random_);
    }

    void AddNorm() {
        // The rows get means and spreads of their own.
        for (std::size_t i = 0; i < rows_.size(); ++i)
            rows_[i] = (rows_[i] + 0.5) * static_cast<double>(1 + i / case_.inputs % 7);
        Fill(input_, rows_);
        norm::Norm& norm = problem_.norm.emplace(norm::Norm{*case_.norm, kEpsilon, kGainOffset});
        const Numbers gain = AddVector(case_.inputs, norm.gain);
        const Numbers shift = case_.hasShift ? AddVector(case_.inputs, norm.shift) : Numbers{};
        rows_ = NormReference(norm.kind, NumbersOf(input_), kEpsilon, gain, kGainOffset, shift);
        if (!case_.keepsNormalised) return;
        normalised_ = Rows(case_.inputs, X_FLOAT);
        problem_.normalised = core::TableOf(normalised_, 1);
    }

    void AddWeights() {
        Sizes sizes = case_.parts;
        if (case_.hasGate) sizes.push_back(sizes[0]);
        const bool isPacked = case_.weights == Weights::kPacked;
        const Layout layout = case_.weights == Weights::kTransposed ? Layout::Transposed : Layout::Dense;
        std::vector<Numbers> sums;
        const auto linear = [&](std::size_t i) -> dense::Linear& {
            return i < case_.parts.size() ? problem_.parts[i] : problem_.gate;
        };
        for (std::size_t i = 0; i < sizes.size(); ++i) {
            // A model packs float32 weights from the host.
            XTensor& matrix = matrices_.emplace_back(MarkedView(
                {sizes[i], case_.inputs}, isPacked ? X_FLOAT : case_.type, isPacked ? -1 : devID_, layout));
            const Numbers weight = FillUniformly(matrix, 1.2 / std::sqrt(case_.inputs), random_);
            const Numbers bias = case_.hasBias ? AddVector(sizes[i], linear(i).bias) : Numbers{};
            sums.push_back(LinearReference(rows_, weight, bias, case_.inputs, case_.scale));
            linear(i).weight = dense::Borrow(matrix);
            linear(i).weight.isConstant = case_.weights == Weights::kConstant;
        }
        if (isPacked) {
            packed_ = dense::Pack(matrices_, case_.type, devID_, {}, "Test");
            for (std::size_t i = 0; i < sizes.size(); ++i) linear(i).weight = packed_.weights[i];
        }
        Numbers joined;
        for (std::int64_t row = 0; row < case_.rows; ++row) {
            for (std::size_t i = 0; i < case_.parts.size(); ++i)
                joined.insert(joined.end(), sums[i].begin() + row * sizes[i],
                              sums[i].begin() + (row + 1) * sizes[i]);
        }
        expected_ = EpilogueReference(joined, case_.activation, case_.hasGate ? sums[1] : Numbers{}, added_);
    }

    Case case_;
    int devID_;
    std::mt19937_64& random_;
    XTensor input_, normalised_, residual_, output_;
    std::vector<XTensor> matrices_, vectors_, gaps_;
    dense::Packed packed_;
    dense::Problem problem_;
    Numbers rows_, added_, expected_;
};

template <class T>
T OneOf(std::initializer_list<T> choices, std::mt19937_64& random) {
    return choices.begin()[random() % choices.size()];
}

// Everything but the sizes at random.
Case Draw(std::int64_t rows, std::int64_t inputs, const Sizes& parts, int devID, std::mt19937_64& random) {
    const auto toss = [&] { return random() % 2 == 0; };
    Case c{rows, inputs, parts};
    c.weights = OneOf(
        {Weights::kPacked, Weights::kPacked, Weights::kBorrowed, Weights::kConstant, Weights::kTransposed},
        random);
    c.type =
        OneOf({X_FLOAT, X_BFLOAT16, devID < 0 && c.weights == Weights::kPacked ? X_INT8 : X_FLOAT16}, random);
    if (toss()) c.norm = OneOf({NormKind::Layer, NormKind::LayerL1, NormKind::Rms}, random);
    c.keepsNormalised = toss();
    c.hasShift = toss();
    c.hasBias = toss();
    c.hasGate = parts.size() == 1 && random() % 3 == 0;
    c.scale = OneOf({1.0F, 1.0F, 0.6F}, random);
    c.activation = toss() ? Activation::None : kActivations[random() % std::size(kActivations)];
    c.residual = OneOf({Residual::kNone, Residual::kApart, Residual::kInPlace}, random);
    c.vectorType = kFloatTypes[random() % kFloatTypes.size()];
    c.outputType = toss() || c.type == X_INT8 ? X_FLOAT : c.type;
    c.gap = OneOf({0, 0, 8, 3}, random);
    return c;
}

// Draws sizes too. The reference takes most of the time, so no case has more than `mostProducts`.
void CheckRandomCases(int devID, int count, const Sizes& inputs, const Sizes& outputs,
                      std::int64_t mostProducts) {
    std::mt19937_64 random(inputs.size());
    for (int done = 0; done < count && !testing::Test::HasFailure();) {
        const auto rows = OneOf<std::int64_t>(
            {1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 31, 32, 33, 64, 65, 130, 256, 301}, random);
        const std::int64_t width = RandomSizes(1, inputs, random)[0];
        const Sizes parts = RandomSizes(OneOf({1, 1, 1, 2, 3}, random), outputs, random);
        const std::int64_t columns = std::accumulate(parts.begin(), parts.end(), std::int64_t{0});
        // Making and reading a number takes as long as about 20 products.
        if (rows * width * columns + 20 * (rows * width + width * columns + rows * columns) > mostProducts)
            continue;
        const Case c = Draw(rows, width, parts, devID, random);
        SCOPED_TRACE(testing::Message() << "case " << done++ << ": " << c);
        Trial trial(c, devID, random);
        ForEachDenseKernel(devID, [&] { trial.Check(); });
    }
}

TEST_P(DenseStageTest, IsRightForSizesThatAreMultiplesOfEight) {
    CheckRandomCases(devID, devID < 0 ? 50 : 500, {8, 40, 72, 512, 1032, 2056, 4104},
                     {8, 16, 40, 72, 512, 1032, 2056, 4104}, devID < 0 ? 3'000'000 : 25'000'000);
}

TEST_P(DenseStageTest, IsRightForOddSizes) {
    CheckRandomCases(devID, 120, {1, 3, 15, 17, 50, 129, 771, 2051}, {1, 5, 16, 47, 65, 203, 1101},
                     1'000'000);
}

// On Hopper these take each height of tile with one panel and with two, rings that go round, and split rows.
TEST_P(DenseTileTest, IsRightInEveryShapeOfTile) {
    std::mt19937_64 random(2);
    const std::array<std::int64_t, 3> sizes[] = {{31, 776, 2500},  {31, 136, 6404},  {70, 584, 3012},
                                                 {130, 328, 3012}, {40, 72, 17'000}, {130, 264, 8500},
                                                 {20, 2056, 72},   {40, 1032, 72},   {300, 2056, 516}};
    for (const auto& [rows, inputs, outputs] : sizes) {
        for (int round = 0; round < 4; ++round) {
            Case c = Draw(rows, inputs, {outputs}, devID, random);
            c.type = round % 2 == 0 ? X_FLOAT16 : X_BFLOAT16;
            c.weights = round < 2 ? Weights::kPacked : Weights::kBorrowed;
            c.outputType = c.residual == Residual::kNone ? c.type : X_FLOAT;
            c.vectorType = c.residual == Residual::kApart ? X_FLOAT : c.vectorType;
            c.hasGate = round == 1 || round == 2;
            c.gap = 8;
            SCOPED_TRACE(c);
            Trial(c, devID, random).Check();
        }
    }
}

TEST_P(DenseStageTest, RunsALayersProductsInEveryType) {
    std::mt19937_64 random(1);
    for (const TENSOR_DATA_TYPE type : {X_FLOAT, X_BFLOAT16, devID < 0 ? X_INT8 : X_FLOAT16}) {
        const TENSOR_DATA_TYPE inner = devID < 0 ? X_FLOAT : type;
        for (const auto& [rows, norm] :
             {std::pair{1, NormKind::Rms}, {4, NormKind::Layer}, {37, NormKind::LayerL1}}) {
            const Case cases[] = {{.rows = rows,
                                   .inputs = 72,
                                   .parts = {72, 24, 24},
                                   .type = type,
                                   .norm = norm,
                                   .keepsNormalised = true,
                                   .hasShift = true,
                                   .hasBias = true,
                                   .outputType = inner},
                                  {.rows = rows,
                                   .inputs = 72,
                                   .parts = {136},
                                   .type = type,
                                   .norm = norm,
                                   .hasGate = true,
                                   .activation = Activation::GeluTanh,
                                   .outputType = inner},
                                  {.rows = rows,
                                   .inputs = 2056,
                                   .parts = {24},
                                   .type = type,
                                   .hasBias = true,
                                   .residual = Residual::kInPlace},
                                  {.rows = rows,
                                   .inputs = 40,
                                   .parts = {501},
                                   .type = type,
                                   .norm = norm,
                                   .hasBias = true,
                                   .scale = 0.5F,
                                   .gap = 11}};
            for (const Case& c : cases) {
                SCOPED_TRACE(c);
                Trial(c, devID, random).Check();
            }
        }
    }
}

TEST(DenseStageCpuTest, TakesMoreRowsThanOneBlock) {
    std::mt19937_64 random(2);
    for (int round = 0; round < 6; ++round) {
        const Case c = Draw(1100, 9, {18}, -1, random);
        SCOPED_TRACE(c);
        Trial(c, -1, random).Check();
    }
}

TEST(DenseStageCpuTest, ReadsARowBackFromEveryLayout) {
    std::mt19937_64 random(3);
    for (const auto& [outputs, inputs] : {std::pair{70, 13}, {3, 2101}}) {
        for (const Layout layout : kAllLayouts) {
            XTensor matrix = MarkedView({outputs, inputs}, kRealTypes[static_cast<int>(layout)], -1, layout);
            FillUniformly(matrix, 1, random);
            SelectView(matrix, 1, 2).SetDataFixed(3);  // which int8 keeps apart, as that input's mean
            const Numbers expected = NumbersOf(matrix);
            const auto read = [&, outputs = outputs, inputs = inputs](const dense::Weight& weight) {
                std::vector<float> rows(expected.size());
                for (int output = 0; output < outputs; ++output)
                    dense::ReadRow(weight, output, &rows[output * inputs]);
                return Numbers(rows.begin(), rows.end());
            };
            EXPECT_TRUE(AreClose(read(dense::Borrow(matrix)), expected, 1e-7));
            for (const auto& [type, tolerance] :
                 {std::pair{X_FLOAT, 1e-7}, {X_BFLOAT16, 0.002}, {X_INT8, 0.03}})
                EXPECT_TRUE(AreClose(read(dense::Pack({&matrix, 1}, type, -1, {}, "Test").weights[0]),
                                     expected, tolerance));
        }
    }
}

TEST_P(DenseStageTest, PacksFromEitherDeviceAndAnyType) {
    std::mt19937_64 random(4);
    XTensor input = MakeTensor({3, 21}, X_FLOAT, devID);
    const Numbers rows = FillRandomly(input, -2, 2, random);
    for (const int sourceDevID : {-1, HasGpu() ? 0 : -1}) {
        for (const TENSOR_DATA_TYPE type : kRealTypes) {
            RandomView matrix({19, 21}, type, sourceDevID, random);
            const Numbers weight = FillRandomly(matrix.view, -9, 9, random);
            const Context context{.stream = Stream::Create(devID)};
            const dense::Packed packed = dense::Pack({&matrix.view, 1}, X_BFLOAT16, devID, context, "Test");
            XTensor output = Marked({3, 19}, X_FLOAT, devID);
            const Context byDefault;
            const core::Arguments call("Test", {&input, "the input"}, byDefault);
            core::Stages::Run(call, [&](core::Stages& stages) {
                dense::Apply(stages, {.input = core::TableOf(input, 1),
                                      .parts = {{packed.weights[0]}},
                                      .output = core::TableOf(output, 1)});
            });
            EXPECT_TRUE(Holds(output, LinearReference(rows, weight, {}, 21))) << DataTypeName(type);
        }
    }
}

}  // namespace kbest::test::dense_stage_test
