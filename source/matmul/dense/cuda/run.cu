// Dense on a GPU. Few rows take the tile kernel. Many take cuBLAS, with a kernel before or after it for what
// it cannot do itself.
#include <kbest/tensor_view.h>
#include <kbest/loop.cuh>

#include <vector>

#include "core/arguments.h"
#include "core/for_each.h"
#include "core/numbers.h"
#include "matmul/dense/convert.h"
#include "matmul/dense/cuda/activate.cuh"
#include "matmul/dense/cuda/tiles.h"
#include "matmul/product.h"

namespace kbest::dense {
namespace {

using core::Stages;
using core::Table;

// cuBLAS's fast kernels need a multiple of 16 bytes.
constexpr std::int64_t kCublasColumnMultiple = 8;

// What cuBLAS leaves undone, item by item.
struct Epilogue {
    Table sums;
    Table output;
    core::Row bias = {};
    Activation activation = Activation::None;
    Table gateSums = {};
    core::Row gateBias = {};
    Table residual = {};

    void Run(const Stages& stages) const {
        if (!stages.IsRunning()) return;
        detail::Loop loop;
        loop.Add(output.length, {.first = 1, .output = 1});
        loop.Add(output.outer, {.output = output.length, .row = 1});
        detail::LaunchLoop("Dense: the epilogue", loop, *this, stages.GpuStream());
    }

    __device__ void operator()(const detail::Steps& place) const {
        const std::int64_t row = place.row;
        const std::int64_t i = place.first;
        if (output.type == X_DOUBLE) {
            output(row).At<double>(i) =
                sums(row).At<double>(i) + (bias.data != nullptr ? bias.At<double>(i) : 0);
            return;
        }
        const auto at = [&](const core::Row& items) {
            return items.data != nullptr ? core::FloatAt(items, i) : 0;
        };
        const float sum = at(sums(row)) + at(bias);
        const float value = gateSums.IsPresent()
                                ? Activate(activation, at(gateSums(row)) + at(gateBias)) * sum
                                : Activate(activation, sum);
        core::SetFloat(output(row), i, value + at(residual(row)));
    }
};

TENSOR_DATA_TYPE WeightType(const Problem& problem) { return problem.parts[0].weight.matrix.type; }

// The tile kernel reads its operands again for each tile, which cuBLAS's larger tiles earn back only in a
// large product.
bool IsSmall(const Problem& problem) {
    const std::int64_t rows = problem.output.outer;
    if (WeightType(problem) == X_FLOAT) return rows <= 2 * kFragmentRows;
    constexpr double kMostProducts = 0x1p28;
    return rows <= 2 * kFragmentRows ||
           static_cast<double>(rows * problem.output.length) * static_cast<double>(problem.input.length) <=
               kMostProducts;
}

// Returns whether the tile kernel can take it.
bool TryTiles(const Stages& stages, const Problem& problem) {
    const std::optional<TilePlan> plan = PlanTiles(problem, *stages.Gpu());
    if (plan && stages.IsRunning()) RunTiles(problem, *plan, stages.GpuStream());
    return plan.has_value();
}

// Leaves the problem with no norm, and an input of the weights' type.
void PrepareInput(Stages& stages, Problem& problem) {
    if (!problem.norm && problem.input.type == WeightType(problem)) return;
    const Table prepared = stages.NewTable(problem.input, problem.input.length, WeightType(problem));
    if (problem.norm) {
        norm::Normalise(stages, {*problem.norm, problem.input, prepared, problem.normalised});
    } else {
        core::ForEach(stages, prepared, Convert{problem.input, prepared});
    }
    problem.input = prepared;
    problem.norm.reset();
    problem.normalised = {};
}

Linear SliceOf(Linear linear, std::int64_t first, std::int64_t count) {
    if (!linear.weight.IsPresent()) return linear;
    linear.weight.matrix.data = linear.weight.matrix(first).Bytes(0);
    linear.weight.matrix.outer = count;
    linear.bias.start += first;
    return linear;
}

// The problem of one part's `count` columns from `first` on. In the output, the part begins at `offset`.
Problem ColumnsOf(Problem problem, const Linear& part, std::int64_t offset, std::int64_t first,
                  std::int64_t count) {
    std::ranges::fill(problem.parts, Linear{});
    problem.parts[0] = SliceOf(part, first, count);
    problem.gate = SliceOf(problem.gate, first, count);
    problem.residual = problem.residual.Slice(offset + first, count);
    problem.output = problem.output.Slice(offset + first, count);
    return problem;
}

// Parts that lie one after another in memory, as packed ones do, are one product.
std::vector<Linear> JoinedParts(const Problem& problem) {
    std::vector<Linear> joined{problem.parts[0]};
    for (const Linear& part : std::span(problem.parts).subspan(1)) {
        if (!part.weight.IsPresent()) continue;
        const Linear next = SliceOf(joined.back(), joined.back().weight.Outputs(), 0);
        const Table& matrix = part.weight.matrix;
        const bool hasBias = part.bias.data != nullptr;
        const bool follows =
            next.weight.matrix.data == matrix.data && next.weight.matrix.strides == matrix.strides &&
            hasBias == (next.bias.data != nullptr) &&
            (!hasBias || (next.bias.type == part.bias.type && next.bias.Bytes(0) == part.bias.Bytes(0)));
        if (follows) {
            joined.back().weight.matrix.outer += matrix.outer;
        } else {
            joined.push_back(part);
        }
    }
    return joined;
}

// cuBLAS's products of one problem, which has one part and a prepared input.
class CublasProduct {
public:
    CublasProduct(Stages& stages, const Problem& problem)
        : stages_(stages),
          call_(stages.GetArguments()),
          p_(problem),
          input_(ForBlas(MatrixOf(problem.input))) {}

    void Run() {
        const Linear& part = p_.parts[0];
        const TENSOR_DATA_TYPE type = p_.output.type;
        const bool addsInPlace = p_.residual.data == p_.output.data && p_.activation == Activation::None;
        const bool writesOutput = !p_.gate.weight.IsPresent() && (!p_.residual.IsPresent() || addsInPlace) &&
                                  (type == p_.input.type || type == X_FLOAT) &&
                                  matmul::SuitsBlas(MatrixOf(p_.output));
        const bool isFinished = (part.bias.data == nullptr || part.bias.type == type) &&
                                (p_.activation == Activation::None || p_.activation == Activation::Relu);
        // Sums that still lack their bias or activation must not be rounded to 16 bits.
        if (writesOutput && (isFinished || type == X_FLOAT)) {
            const detail::GemmEpilogue epilogue{part.bias.data != nullptr ? part.bias.Bytes(0) : nullptr,
                                                p_.activation == Activation::Relu};
            if (!Multiply(part.weight, p_.output, addsInPlace,
                          isFinished ? epilogue : detail::GemmEpilogue{}) ||
                !isFinished)
                Epilogue{p_.output, p_.output, part.bias, p_.activation}.Run(stages_);
            return;
        }
        const Table sums = SumsOf(part.weight);
        const Table gateSums = p_.gate.weight.IsPresent() ? SumsOf(p_.gate.weight) : Table{};
        Epilogue{sums, p_.output, part.bias, p_.activation, gateSums, p_.gate.bias, p_.residual}.Run(stages_);
    }

private:
    [[nodiscard]] XTensor MatrixOf(const Table& table) const {
        return SelectView(core::TensorOf(table, call_.DevID()), 1, 0);
    }
    XTensor ForBlas(XTensor matrix) {
        return matmul::SuitsBlas(matrix) ? std::move(matrix) : stages_.DenseCopy(matrix);
    }

    Table SumsOf(const Weight& weight) {
        const Table sums =
            stages_.NewTable(p_.output, p_.output.length, p_.output.type == X_DOUBLE ? X_DOUBLE : X_FLOAT);
        Multiply(weight, sums, false, {});
        return sums;
    }

    // Returns false if cuBLAS has no kernel with this epilogue, and so has left it out.
    bool Multiply(const Weight& weight, const Table& result, bool addsToResult,
                  const detail::GemmEpilogue& epilogue) {
        const XTensor weights = ForBlas(MatrixOf(weight.matrix));
        void* const workspace = stages_.Borrow(detail::CublasWorkspaceBytes(call_.DevID()));
        if (!stages_.IsRunning()) return true;
        detail::Gemm gemm = matmul::Product(input_, TransposeView(weights, 0, 1), MatrixOf(result),
                                            matmul::Pairing::kAllPairs)
                                .gemm;
        gemm.hasFloat32Result = result.type == X_FLOAT;
        gemm.alpha = p_.scale;
        gemm.beta = addsToResult ? 1 : 0;
        gemm.allowTF32 = p_.allowTF32;
        const Stream& stream = call_.GetContext().stream;
        if (gemm.c.isByRows &&
            detail::RunCublasLt(gemm, epilogue, call_.DevID(), stream, workspace, call_.Op()))
            return true;
        detail::RunCublas(gemm, call_.DevID(), stream, workspace, call_.Op());
        return false;
    }

    Stages& stages_;
    const core::Arguments& call_;
    const Problem& p_;
    XTensor input_;
};

// An odd number of columns, as many vocabularies have, would make cuBLAS up to five times as slow. So the
// last few take the tile kernel.
void RunPart(Stages& stages, const Problem& problem, const Linear& part, std::int64_t offset) {
    const bool usesTensorCores = WeightType(problem) != X_FLOAT || problem.allowTF32;
    const std::int64_t odd = usesTensorCores ? part.weight.Outputs() % kCublasColumnMultiple : 0;
    const std::int64_t even = part.weight.Outputs() - odd;
    const bool splits = odd > 0 && TryTiles(stages, ColumnsOf(problem, part, offset, even, odd));
    const Problem rest = ColumnsOf(problem, part, offset, 0, splits ? even : part.weight.Outputs());
    if (rest.output.length > 0) stages.Briefly([&] { CublasProduct(stages, rest).Run(); });
}

}  // namespace

void RunCuda(Stages& stages, const Problem& given) {
    // Every block of the tile kernel would repeat the norm, which for more rows costs more than its own
    // kernel.
    constexpr std::int64_t kMostFusedRows = 64;
    const bool isSmall = IsSmall(given);
    if (isSmall && given.output.outer <= kMostFusedRows && TryTiles(stages, given)) return;
    Problem problem = given;
    PrepareInput(stages, problem);
    if (isSmall && TryTiles(stages, problem)) return;
    std::int64_t offset = 0;
    for (const Linear& part : JoinedParts(problem)) {
        RunPart(stages, problem, part, offset);
        offset += part.weight.Outputs();
    }
}

}  // namespace kbest::dense
