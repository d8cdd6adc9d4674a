// Packing for the CPU, a panel at a time. These are plain loops over a panel's columns, which the compiler
// turns into vector code, so that the packed bits do not depend on the processor.
#include <kbest/tensor_init.h>
#include <sys/mman.h>

#include <array>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "core/math/convert.h"
#include "core/threads.h"
#include "matmul/dense/cpu/panels.h"

namespace kbest::dense::cpu {
namespace {

using core::Table;
using Line = std::array<float, kPanelColumns>;
using Words = std::array<std::uint32_t, kPanelColumns>;

constexpr std::int64_t kMinThreadWeights = 1 << 17;

// Unlike std::max, this is one instruction on x86.
float Greater(float a, float b) { return a > b ? a : b; }

// Adds the squares of an output's weights, in units of their mean magnitude, so that each output has the same
// say. An output that is all zeros, or not finite, has none.
void AddSquares(const float* weights, std::int64_t count, float* totals) {
    Line magnitudes = {};
    for (std::int64_t i = 0; i < count; i += kPanelColumns) {
#pragma omp simd
        for (int lane = 0; lane < kPanelColumns; ++lane) magnitudes[lane] += std::abs(weights[i + lane]);
    }
    const float mean = std::accumulate(magnitudes.begin(), magnitudes.end(), 0.0F) / count;
    if (!std::isnormal(mean)) return;
    const float inverse = 1 / mean;
    for (std::int64_t i = 0; i < count; ++i) totals[i] += (weights[i] * inverse) * (weights[i] * inverse);
}

// Each input's scale is the root mean square of its weights, with 1 for the greatest. Models often give an
// input with large values small weights, and moving this scale from the weights to the input evens out both.
// On t5-small it cuts the divergence from float32's predictions to less than a third.
void FindInputScales(std::span<const Table> matrices, float* scales) {
    // The totals are added up in one order, whatever the threads.
    constexpr std::int64_t kShares = 8;
    const std::int64_t inputs = matrices[0].length;
    const std::int64_t padded = math::RoundUp(inputs, kPanelColumns);
    std::vector<float> totals(kShares * padded);
    std::vector<float> rows(kShares * padded);
    for (const Table& matrix : matrices) {
        const int threads = core::ThreadsFor(std::min(kShares, matrix.outer * inputs / kMinThreadWeights));
        core::ParallelFor(threads, kShares, [&](std::int64_t share) {
            for (std::int64_t o = matrix.outer * share / kShares; o < matrix.outer * (share + 1) / kShares;
                 ++o) {
                ReadRun(matrix(o), 0, inputs, &rows[share * padded]);
                AddSquares(&rows[share * padded], padded, &totals[share * padded]);
            }
        });
    }
    for (std::int64_t i = padded; i < kShares * padded; ++i) totals[i % padded] += totals[i];
    const float greatest = *std::max_element(totals.data(), totals.data() + inputs);
    for (std::int64_t i = 0; i < inputs; ++i) scales[i] = greatest > 0 ? std::sqrt(totals[i] / greatest) : 1;
}

// Takes the inputs' scales out of a panel, and returns the magnitude that stands for 128 in each column. That
// is NaN for a column that is not finite.
Line Equalise(Line* lines, std::int64_t depth, const float* inverseScales) {
    Line extents = {};
    Line poison = {};
    for (std::int64_t first = 0; first < depth * kWordBytes; first += 8) {
        for (const std::int64_t quad : {first, first + 2}) {
#pragma omp simd
            for (int column = 0; column < kPanelColumns; ++column) {
                const float a = lines[quad][column] *= inverseScales[quad];
                const float b = lines[quad + 1][column] *= inverseScales[quad + 1];
                const float c = lines[quad + 4][column] *= inverseScales[quad + 4];
                const float d = lines[quad + 5][column] *= inverseScales[quad + 5];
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

void EncodeInt8(Line* lines, std::int64_t depth, const float* inverseScales, Words* words, float* scales,
                std::int32_t* sums) {
    // A quad whose sum is below 128 stays within kMostQuadSum when all four of its weights are rounded up.
    constexpr float kQuadSum = 127.999F;
    const Line extents = Equalise(lines, depth, inverseScales);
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

void PackMatrix(const Table& matrix, TENSOR_DATA_TYPE type, const float* inverseScales,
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
            if (type == X_INT8)
                EncodeInt8(lines, layout.depth, inverseScales, words, to.scales + first, to.sums + first);
            for (std::int64_t word = 0; word < layout.depth; word += kBlockDepth) {
                std::memcpy(to.panels + layout.Offset(first, word),
                            type == X_FLOAT ? static_cast<void*>(lines + word) : words + word,
                            layout.BlockDepth(word) * kLineBytes);
            }
        }
    });
}

// Huge pages are faster to fill and to stream from. The system is free to ignore the advice.
void AskForHugePages(const XTensor& storage) {
    constexpr std::uintptr_t kHugePageBytes = 2 << 20;
    const auto start = reinterpret_cast<std::uintptr_t>(storage.data);
    const std::uintptr_t first = math::RoundUp(start, kHugePageBytes);
    const std::uintptr_t end = (start + storage.GetDataSizeInChar()) / kHugePageBytes * kHugePageBytes;
    if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
}

}  // namespace

Packed PackPanels(std::span<const Table> matrices, TENSOR_DATA_TYPE type, const Context& context,
                  const char* op) {
    const bool isInt8 = type == X_INT8;
    const std::int64_t inputs = matrices[0].length;
    const std::int64_t depth = PanelLayout(type, inputs).depth;
    const std::int64_t paddedInputs = math::RoundUp(inputs, kStripColumns);
    std::int64_t columns = 0;
    for (const Table& matrix : matrices) columns += math::RoundUp(matrix.outer, kStripColumns);

    // The storage has all the panels, and for int8 then the outputs' scales and sums, and the inputs' scales.
    const std::int64_t vectorRows = isInt8 ? 2 + math::CeilDiv(paddedInputs, columns) : 0;
    Packed packed{MakeTensor({depth + vectorRows, columns}, X_INT, -1, context, op), {}};
    AskForHugePages(packed.storage);
    auto* const words = static_cast<std::int32_t*>(packed.storage.data);
    Destination to{reinterpret_cast<std::byte*>(words), nullptr, nullptr};
    float* inputScales = nullptr;
    std::vector<float> inverseScales;
    if (isInt8) {
        to.scales = reinterpret_cast<float*>(words + depth * columns);
        to.sums = words + (depth + 1) * columns;
        inputScales = reinterpret_cast<float*>(words + (depth + 2) * columns);
        std::fill_n(inputScales, paddedInputs, 0.0F);
        FindInputScales(matrices, inputScales);
        for (const float scale : std::span(inputScales, paddedInputs))
            inverseScales.push_back(scale > 0 ? 1 / scale : 0);
    }
    for (const Table& matrix : matrices) {
        PackMatrix(matrix, type, inverseScales.data(), to);
        packed.weights.push_back({.matrix = {to.panels, type, matrix.outer, 1, inputs},
                                  .isInPanels = true,
                                  .isConstant = true,
                                  .outputScales = to.scales,
                                  .inputScales = inputScales,
                                  .outputSums = to.sums});
        const std::int64_t padded = math::RoundUp(matrix.outer, kStripColumns);
        to.panels += padded * depth * kWordBytes;
        if (isInt8) to = {to.panels, to.scales + padded, to.sums + padded};
    }
    return packed;
}

}  // namespace kbest::dense::cpu
