// Packing for the CPU, a panel at a time. These are plain loops over a panel's columns, which the compiler
// turns into vector code, so that the packed bits do not depend on the processor.
#include <kbest/tensor_init.h>

#include <array>
#include <cmath>
#include <cstring>
#include <vector>

#include "core/math/convert.h"
#include "core/threads.h"
#include "matmul/dense/cpu/equalise.h"
#include "matmul/dense/cpu/matrix_unit.h"
#include "matmul/dense/cpu/panels.h"

namespace kbest::dense::cpu {
namespace {

using core::Table;
using Line = std::array<float, kPanelColumns>;
using Words = std::array<std::uint32_t, kPanelColumns>;

// Unlike std::max, this is one instruction on x86.
float Greater(float a, float b) { return a > b ? a : b; }

// Takes the inputs' means and scales out of a panel.
void Equalise(Line* lines, std::int64_t inputs, const Equaliser& equaliser) {
    for (std::int64_t i = 0; i < inputs; ++i) {
        const float mean = equaliser.means[i];
        const float inverse = equaliser.scales[i] > 0 ? 1 / equaliser.scales[i] : 0;
#pragma omp simd
        for (int column = 0; column < kPanelColumns; ++column)
            lines[i][column] = (lines[i][column] - mean) * inverse;
    }
}

// The magnitude that is to stand for 128 in each column. It is NaN for a column that is not finite.
Line ExtentsOf(const Line* lines, std::int64_t depth) {
    Line extents = {};
    Line poison = {};
    for (std::int64_t first = 0; first < depth * kWordBytes; first += 8) {
        for (const std::int64_t quad : {first, first + 2}) {
#pragma omp simd
            for (int column = 0; column < kPanelColumns; ++column) {
                const float a = lines[quad][column];
                const float b = lines[quad + 1][column];
                const float c = lines[quad + 4][column];
                const float d = lines[quad + 5][column];
                // The greater of the positive weights' sum and the negative ones'.
                const float sum =
                    (std::abs(a) + std::abs(b) + std::abs(c) + std::abs(d) + std::abs(a + b + c + d)) / 2;
                const float single =
                    Greater(Greater(std::abs(a), std::abs(b)), Greater(std::abs(c), std::abs(d)));
                extents[column] = Greater(extents[column], Greater(sum, single * (128.0F / 127)));
                poison[column] += sum * 0;
            }
        }
    }
    for (int column = 0; column < kPanelColumns; ++column) extents[column] += poison[column];
    return extents;
}

void EncodeInt8(const Line* lines, std::int64_t depth, Words* words, float* scales, std::int32_t* sums) {
    // A quad whose sum is below 128 stays within kMostQuadSum when all four of its weights are rounded up.
    constexpr float kQuadSum = 127.999F;
    const Line extents = ExtentsOf(lines, depth);
    Line factors = {};
    for (int column = 0; column < kPanelColumns; ++column)
        factors[column] = std::isnormal(extents[column] / kQuadSum) ? kQuadSum / extents[column] : 0;

    Words totals = {};
    Line squares = {};
    Line errors = {};
    for (std::int64_t word = 0; word < depth; ++word, lines += kWordBytes) {
#pragma omp simd
        for (int column = 0; column < kPanelColumns; ++column) {
            const auto encode = [&](int place) {
                const float exact = lines[place][column] * factors[column];
                const float biased = exact + kRounder;
                const float rounded = biased - kRounder;
                const auto integer =
                    math::BitCast<std::uint32_t>(biased) - math::BitCast<std::uint32_t>(kRounder);
                totals[column] += integer;
                squares[column] += rounded * rounded;
                errors[column] += rounded * (exact - rounded);
                return (integer & 255) << 8 * place;
            };
            std::uint32_t bits = encode(0);
            bits |= encode(1);
            bits |= encode(2);
            words[word][column] = bits | encode(3);
        }
    }

    for (int column = 0; column < kPanelColumns; ++column) {
        const bool isUsed = factors[column] > 0;
        // The scale is the one that fits the integers best, which is exact for weights of one magnitude.
        scales[column] =
            isUsed ? (1 + errors[column] / squares[column]) / factors[column] : extents[column] * 0;
        sums[column] = isUsed ? static_cast<std::int32_t>(totals[column]) : 0;
        for (std::int64_t word = 0; word < depth && !isUsed; ++word) words[word][column] = 0;
    }
}

void EncodeBFloat16(const Line* lines, std::int64_t depth, Words* words) {
    for (std::int64_t word = 0; word < depth; ++word, lines += 2) {
#pragma omp simd
        for (int column = 0; column < kPanelColumns; ++column) {
            words[word][column] = math::Narrow<BFloat16>(lines[0][column]).bits |
                                  std::uint32_t{math::Narrow<BFloat16>(lines[1][column]).bits} << 16;
        }
    }
}

// Where a matrix goes. Only int8 has the last two.
struct Destination {
    std::byte* panels;
    float* scales;
    std::int32_t* sums;
};

void PackMatrix(const Table& matrix, TENSOR_DATA_TYPE type, const Equaliser& equaliser,
                const Destination& to) {
    const PanelLayout layout(type, matrix.length);
    const std::int64_t panels = math::CeilDiv(matrix.outer, kStripColumns) * kStripPanels;
    const std::int64_t lineCount = layout.depth * kWordBytes / UnitSize(type);
    const int threads = core::ThreadsFor(std::min(panels, matrix.outer * matrix.length / kMinThreadWeights));
    std::vector<Line> allLines(threads * lineCount);
    std::vector<Words> allWords(type == X_FLOAT ? 0 : threads * layout.depth);
    core::InParallel(threads, [&](core::Worker worker) {
        Line* const lines = &allLines[worker.rank * lineCount];
        Words* const words = type == X_FLOAT ? nullptr : &allWords[worker.rank * layout.depth];
        for (std::int64_t panel = worker.First(panels); panel < worker.End(panels); ++panel) {
            const std::int64_t first = panel * kPanelColumns;
            FillPanels(matrix, first, 1, reinterpret_cast<float*>(lines));
            if (type == X_BFLOAT16) EncodeBFloat16(lines, layout.depth, words);
            if (type == X_INT8) {
                Equalise(lines, matrix.length, equaliser);
                EncodeInt8(lines, layout.depth, words, to.scales + first, to.sums + first);
            }
            for (std::int64_t word = 0; word < layout.depth; word += kBlockDepth) {
                std::memcpy(to.panels + layout.Offset(first, word),
                            type == X_FLOAT ? static_cast<void*>(lines + word) : words + word,
                            layout.BlockDepth(word) * kLineBytes);
            }
        }
    });
}

// The storage has all the panels, and for int8 then the outputs' scales and sums, and the inputs' scales and
// means. So it has a row of words for each line of a panel, and a few more.
Shape StorageShape(std::span<const Table> matrices, TENSOR_DATA_TYPE type) {
    const std::int64_t inputs = matrices[0].length;
    std::int64_t columns = 0;
    for (const Table& matrix : matrices) columns += math::RoundUp(matrix.outer, kStripColumns);
    const std::int64_t vectorRows =
        type == X_INT8 ? 2 + math::CeilDiv(2 * math::RoundUp(inputs, kStripColumns), columns) : 0;
    return {PanelLayout(type, inputs).depth + vectorRows, columns};
}

}  // namespace

std::int64_t PanelBytes(std::span<const Table> matrices, TENSOR_DATA_TYPE type) {
    return StorageShape(matrices, type).ElementCount() * kWordBytes;
}

Packed PackPanels(std::span<const Table> matrices, TENSOR_DATA_TYPE type, const Context& context,
                  const char* op, std::byte* room) {
    const bool isInt8 = type == X_INT8;
    if (isInt8) MatrixUnit::LookForPermission();
    const std::int64_t inputs = matrices[0].length;
    const std::int64_t depth = PanelLayout(type, inputs).depth;
    const Equaliser equaliser = isInt8 ? FindEqualiser(matrices) : Equaliser{};
    const std::int64_t paddedInputs = std::ssize(equaliser.scales);
    const Shape shape = StorageShape(matrices, type);
    const std::int64_t columns = shape[1];

    Packed packed;
    if (room == nullptr) packed.storage = MakeTensor(shape, X_INT, -1, context, op);
    auto* const words = static_cast<std::int32_t*>(room != nullptr ? room : packed.storage.data);
    Destination to{reinterpret_cast<std::byte*>(words), nullptr, nullptr};
    float* inputScales = nullptr;
    if (isInt8) {
        to.scales = reinterpret_cast<float*>(words + depth * columns);
        to.sums = words + (depth + 1) * columns;
        inputScales = reinterpret_cast<float*>(words + (depth + 2) * columns);
        std::ranges::copy(equaliser.scales, inputScales);
        std::ranges::copy(equaliser.means, inputScales + paddedInputs);
    }
    for (const Table& matrix : matrices) {
        PackMatrix(matrix, type, equaliser, to);
        packed.weights.push_back({.matrix = {to.panels, type, matrix.outer, 1, inputs},
                                  .isInPanels = true,
                                  .isConstant = true,
                                  .outputScales = to.scales,
                                  .inputScales = inputScales,
                                  .inputMeans = equaliser.hasMeans ? inputScales + paddedInputs : nullptr,
                                  .outputSums = to.sums});
        const std::int64_t padded = math::RoundUp(matrix.outer, kStripColumns);
        to.panels += padded * depth * kWordBytes;
        if (isInt8) to = {to.panels, to.scales + padded, to.sums + padded};
    }
    return packed;
}

}  // namespace kbest::dense::cpu
