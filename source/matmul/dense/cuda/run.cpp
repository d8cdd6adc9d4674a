// Dense on a GPU. Our own kernels take what they can load in vectors, up to some size. cuBLAS takes the rest,
// with a kernel before or after it for what it cannot do itself.
#include <kbest/tensor_view.h>

#include <algorithm>
#include <limits>
#include <vector>

#include "core/alignment.h"
#include "core/arguments.h"
#include "matmul/dense/cuda/epilogue.h"
#include "matmul/dense/cuda/kernels.h"
#include "matmul/product.h"

namespace kbest::dense {
namespace {

using core::Stages;
using core::Table;

// cuBLAS's fast kernels need a multiple of 16 bytes.
constexpr std::int64_t kCublasColumnMultiple = 8;
constexpr int kVectorBytes = 16;
constexpr std::int64_t kFewRows = 16;
constexpr std::int64_t kAnyBlocks = std::numeric_limits<int>::max();

TENSOR_DATA_TYPE WeightType(const Problem& problem) { return problem.parts[0].weight.matrix.type; }

// Whether our own kernels can load the operands in vectors. They count a row's inputs in an int.
bool IsInVectors(const Problem& problem) {
    const auto isAligned = [](const Table& table) {
        return core::IsAligned(table, kVectorBytes / UnitSize(table.type));
    };
    const auto hasAlignedWeight = [&](const Linear& linear) { return isAligned(linear.weight.matrix); };
    return WeightType(problem) != X_DOUBLE && problem.input.length < std::numeric_limits<int>::max() / 2 &&
           std::ranges::all_of(problem.parts, hasAlignedWeight) && hasAlignedWeight(problem.gate) &&
           isAligned(problem.input) && isAligned(problem.normalised);
}

// Returns whether the kernel for few rows has taken the problem.
bool TryFewRows(const Stages& stages, const Problem& problem, std::int64_t mostBlocks) {
    if (!IsInVectors(problem)) return false;
    const std::optional<FewRowsPlan> plan = PlanFewRows(problem, *stages.Gpu());
    if (!plan || plan->blocks > mostBlocks) return false;
    if (stages.IsRunning()) RunFewRows(problem, *plan, stages.GpuStream());
    return true;
}

// In a large product, cuBLAS's larger tiles earn back the cost of calling it. If it needs another kernel to
// finish, they do so only for long rows.
bool IsLargeEnoughForCublas(const Problem& problem) {
    const std::int64_t rows = problem.output.outer;
    const double products =
        static_cast<double>(rows * problem.output.length) * static_cast<double>(problem.input.length);
    const bool needsKernel = problem.gate.weight.IsPresent() || problem.activation != Activation::None;
    return rows > kMostTileRows && products > 0x1p32 && (!needsKernel || problem.input.length >= 2048);
}

std::optional<WarpgroupPlan> PlanTiles(const Problem& problem, const DeviceLimits& gpu) {
    return IsInVectors(problem) && !IsLargeEnoughForCublas(problem) ? PlanWarpgroups(problem, gpu)
                                                                    : std::nullopt;
}

// Each block of the kernel for few rows repeats the norm, and reads its operands anew. That costs nothing
// only while all blocks run at once.
bool PrefersFewRows(const Problem& problem, const DeviceLimits& gpu, bool hasTiles) {
    if (!IsInVectors(problem) || (hasTiles && problem.output.outer > kFewRows / 2)) return false;
    const std::optional<FewRowsPlan> plan = PlanFewRows(problem, gpu);
    return plan && plan->blocks <= gpu.multiprocessors;
}

// Leaves the problem with no norm, and an input of the weights' type.
void PrepareInput(Stages& stages, Problem& problem) {
    if (!problem.norm && problem.input.type == WeightType(problem)) return;
    const Table prepared = stages.NewTable(problem.input, problem.input.length, WeightType(problem));
    if (problem.norm) {
        norm::Normalise(stages, {*problem.norm, problem.input, prepared, problem.normalised,
                                 problem.parts[0].weight.isConstant});
    } else {
        RunEpilogue(stages, {problem.input, prepared});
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
        // While measuring, all tables in scratch have one address, so it counts on the way that takes more
        // scratch.
        const bool addsInPlace =
            stages_.IsRunning() && p_.residual.data == p_.output.data && p_.activation == Activation::None;
        const bool writesOutput = !p_.gate.weight.IsPresent() && (!p_.residual.IsPresent() || addsInPlace) &&
                                  (type == p_.input.type || type == X_FLOAT) &&
                                  matmul::SuitsBlas(MatrixOf(p_.output));
        const bool addsBias = part.bias.data != nullptr && part.bias.type == type;
        // Sums must not be rounded to 16 bits before their bias or their activation, unless that is ReLU.
        // cuBLAS has a ReLU of its own, but that turns a NaN into 0.
        const bool mayRound = (addsBias || part.bias.data == nullptr) && p_.activation <= Activation::Relu;
        if (writesOutput && (mayRound || type == X_FLOAT)) {
            const bool hasAdded =
                Multiply(part.weight, p_.output, addsInPlace, addsBias ? part.bias.Bytes(0) : nullptr) &&
                addsBias;
            const core::Row bias = hasAdded ? core::Row{} : part.bias;
            if (bias.data != nullptr || p_.activation != Activation::None)
                RunEpilogue(stages_, {p_.output, p_.output, bias, p_.activation});
            return;
        }
        const Table sums = SumsOf(part.weight);
        const Table gateSums = p_.gate.weight.IsPresent() ? SumsOf(p_.gate.weight) : Table{};
        RunEpilogue(stages_,
                    {sums, p_.output, part.bias, p_.activation, gateSums, p_.gate.bias, p_.residual});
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
        Multiply(weight, sums, false, nullptr);
        return sums;
    }

    // Returns false if cuBLAS has no kernel that adds the bias, and so has left it out.
    bool Multiply(const Weight& weight, const Table& result, bool addsToResult, const void* bias) {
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
        if (gemm.c.isByRows && detail::RunCublasLt(gemm, bias, call_.DevID(), stream, workspace, call_.Op()))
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
// last few take the kernel for few rows.
void RunPart(Stages& stages, const Problem& problem, const Linear& part, std::int64_t offset) {
    const bool usesTensorCores = WeightType(problem) != X_FLOAT || problem.allowTF32;
    const std::int64_t odd = usesTensorCores ? part.weight.Outputs() % kCublasColumnMultiple : 0;
    const std::int64_t even = part.weight.Outputs() - odd;
    const bool splits =
        odd > 0 && TryFewRows(stages, ColumnsOf(problem, part, offset, even, odd), kAnyBlocks);
    const Problem rest = ColumnsOf(problem, part, offset, 0, splits ? even : part.weight.Outputs());
    if (rest.output.length == 0) return;
    stages.Briefly([&] { CublasProduct(stages, rest).Run(); });
}

}  // namespace

int MomentColumnsOnGpu(const Problem& problem, const DeviceLimits& gpu) {
    if (!IsInVectors(problem) || WeightType(problem) == X_FLOAT) return 0;
    const bool hasTiles = PlanTiles(problem, gpu).has_value();
    if (!PrefersFewRows(problem, gpu, hasTiles)) return hasTiles ? kMomentLanes * kQuadItems : 0;
    return PlanFewRows(problem, gpu)->rowFragments == 1 ? kMomentLanes : 0;
}

void RunCuda(Stages& stages, const Problem& problem) {
    const DeviceLimits& gpu = *stages.Gpu();
    const std::optional<WarpgroupPlan> tiles = PlanTiles(problem, gpu);
    if (PrefersFewRows(problem, gpu, tiles.has_value()) && TryFewRows(stages, problem, kAnyBlocks)) return;
    Problem prepared = problem;
    PrepareInput(stages, prepared);
    if (tiles) {
        if (stages.IsRunning()) RunWarpgroups(prepared, *tiles, stages.GpuStream());
        return;
    }
    if (TryFewRows(stages, prepared, problem.output.outer <= kFewRows ? kAnyBlocks : gpu.multiprocessors))
        return;
    std::int64_t offset = 0;
    for (const Linear& part : JoinedParts(prepared)) {
        RunPart(stages, prepared, part, offset);
        offset += part.weight.Outputs();
    }
}

}  // namespace kbest::dense
