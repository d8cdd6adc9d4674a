// A product that may add a bias as it writes, with cuBLASLt. Describing one and asking for its kernel takes
// longer than launching it, so each handle keeps its plans.
#include <kbest/recording.h>

#include <algorithm>
#include <cstdint>
#include <optional>

#include "blas/cublas.h"

namespace kbest {
namespace blas {

// One of cuBLASLt's descriptors, with the function that destroys it.
template <class Pointer>
using Descriptor = std::unique_ptr<std::remove_pointer_t<Pointer>, cublasStatus_t (*)(Pointer)>;

struct LtPlan {
    Descriptor<cublasLtMatmulDesc_t> matmul;
    Descriptor<cublasLtMatrixLayout_t> a, b, c;
    std::optional<cublasLtMatmulAlgo_t> algorithm = {};  // absent if cuBLASLt has no kernel for the product
};

namespace {

// A decoder has a few shapes for each batch size. A program with more than this starts afresh.
constexpr std::size_t kMostPlans = 1024;

std::uint32_t AlignmentOf(const void* data) {
    const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(data) | 256;
    return static_cast<std::uint32_t>(address & -address);
}

class Planner {
public:
    Planner(const BorrowedHandle& borrowed, const LtPlanKey& key, std::size_t workspaceBytes, const char* op)
        : cublas_(borrowed.Functions()),
          handle_(borrowed->ltHandle),
          key_(key),
          shape_(key.shape),
          workspaceBytes_(workspaceBytes),
          op_(op) {}

    // `bias` is any address with the key's alignment, or null if the epilogue has none.
    [[nodiscard]] LtPlan Plan(const void* bias) const {
        LtPlan plan{Matmul(bias), LayoutOfA(shape_.m),
                    Layout(shape_.type, shape_.transposeB, shape_.k, shape_.n, shape_.pitchB),
                    LayoutOfC(shape_.m)};
        // The heuristic chooses kernels that are up to 12% faster where m is a multiple of 64, and most of
        // them take other sizes too.
        const std::int64_t rounded = (std::int64_t{shape_.m} + 63) / 64 * 64;
        if (shape_.m % 8 == 0 && rounded != shape_.m && rounded <= shape_.pitchC &&
            shape_.transposeA == CUBLAS_OP_T)
            plan.algorithm = BestAlgorithm(plan, rounded);
        if (!plan.algorithm || !CanRun(plan)) plan.algorithm = BestAlgorithm(plan, shape_.m);
        return plan;
    }

private:
    void Check(cublasStatus_t status) const { cublas_.Check(status, op_, "describing a product"); }

    template <class Pointer, class... Parameters, class... Arguments>
    Descriptor<Pointer> Create(cublasStatus_t (*create)(Pointer*, Parameters...),
                               cublasStatus_t (*destroy)(Pointer), Arguments... arguments) const {
        Pointer made = nullptr;
        Check(create(&made, arguments...));
        return {made, destroy};
    }

    // `rows` x `columns` is the size after any transpose.
    [[nodiscard]] Descriptor<cublasLtMatrixLayout_t> Layout(cudaDataType type, cublasOperation_t transpose,
                                                            std::int64_t rows, std::int64_t columns,
                                                            int pitch) const {
        if (transpose == CUBLAS_OP_T) std::swap(rows, columns);
        return Create(cublas_.cublasLtMatrixLayoutCreate, cublas_.cublasLtMatrixLayoutDestroy, type, rows,
                      columns, pitch);
    }
    [[nodiscard]] Descriptor<cublasLtMatrixLayout_t> LayoutOfA(std::int64_t m) const {
        return Layout(shape_.type, shape_.transposeA, m, shape_.k, shape_.pitchA);
    }
    [[nodiscard]] Descriptor<cublasLtMatrixLayout_t> LayoutOfC(std::int64_t m) const {
        return Layout(shape_.resultType, CUBLAS_OP_N, m, shape_.n, shape_.pitchC);
    }

    [[nodiscard]] Descriptor<cublasLtMatmulDesc_t> Matmul(const void* bias) const {
        auto matmul = Create(cublas_.cublasLtMatmulDescCreate, cublas_.cublasLtMatmulDescDestroy,
                             shape_.computeType, shape_.type == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F);
        const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
            Check(cublas_.cublasLtMatmulDescSetAttribute(matmul.get(), attribute, &value, sizeof(value)));
        };
        set(CUBLASLT_MATMUL_DESC_TRANSA, shape_.transposeA);
        set(CUBLASLT_MATMUL_DESC_TRANSB, shape_.transposeB);
        set(CUBLASLT_MATMUL_DESC_EPILOGUE, key_.epilogue);
        set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
        return matmul;
    }

    [[nodiscard]] Descriptor<cublasLtMatmulPreference_t> Preference() const {
        auto preference =
            Create(cublas_.cublasLtMatmulPreferenceCreate, cublas_.cublasLtMatmulPreferenceDestroy);
        const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
            Check(cublas_.cublasLtMatmulPreferenceSetAttribute(preference.get(), attribute, &value,
                                                               sizeof(value)));
        };
        set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{workspaceBytes_});
        set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
            std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
        set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, key_.alignmentA);
        set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, key_.alignmentB);
        set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, key_.alignmentC);
        set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, key_.alignmentC);
        return preference;
    }

    // The heuristic's choice for the plan's product, if that had m rows.
    [[nodiscard]] std::optional<cublasLtMatmulAlgo_t> BestAlgorithm(const LtPlan& plan,
                                                                    std::int64_t m) const {
        const auto c = LayoutOfC(m);
        cublasLtMatmulHeuristicResult_t best{};
        int found = 0;
        const cublasStatus_t status = cublas_.cublasLtMatmulAlgoGetHeuristic(
            handle_, plan.matmul.get(), LayoutOfA(m).get(), plan.b.get(), c.get(), c.get(),
            Preference().get(), 1, &best, &found);
        return status == CUBLAS_STATUS_SUCCESS && found > 0 ? std::optional(best.algo) : std::nullopt;
    }

    [[nodiscard]] bool CanRun(const LtPlan& plan) const {
        cublasLtMatmulHeuristicResult_t needs{};
        const cublasStatus_t status =
            cublas_.cublasLtMatmulAlgoCheck(handle_, plan.matmul.get(), plan.a.get(), plan.b.get(),
                                            plan.c.get(), plan.c.get(), &*plan.algorithm, &needs);
        return status == CUBLAS_STATUS_SUCCESS && needs.workspaceSize <= workspaceBytes_;
    }

    const Cublas& cublas_;
    cublasLtHandle_t handle_;
    const LtPlanKey& key_;
    const ColumnMajorShape& shape_;
    std::size_t workspaceBytes_;
    const char* op_;
};

// One call, which a recording may repeat with any handle.
struct Call {
    ColumnMajorGemm gemm;
    const void* bias;
    int devID;
    cudaStream_t stream;
    void* workspace;
    const char* op;

    [[nodiscard]] const LtPlan& PlanOf(const BorrowedHandle& borrowed) const {
        // The bias is read as the result is written, so the two share an alignment.
        const LtPlanKey key{gemm.shape, bias != nullptr ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT,
                            AlignmentOf(gemm.a.data), AlignmentOf(gemm.b.data),
                            std::min(AlignmentOf(gemm.c.data), AlignmentOf(bias))};
        if (borrowed->plans.size() > kMostPlans) borrowed->plans.clear();
        std::shared_ptr<const LtPlan>& plan = borrowed->plans[key];
        if (plan == nullptr) {
            plan = std::make_shared<LtPlan>(
                Planner(borrowed, key, detail::CublasWorkspaceBytes(devID), op).Plan(bias));
        }
        return *plan;
    }

    void operator()() const {
        const BorrowedHandle borrowed(devID, op);
        const Cublas& cublas = borrowed.Functions();
        const LtPlan& plan = PlanOf(borrowed);
        cublas.Check(cublas.cublasLtMatmulDescSetAttribute(
                         plan.matmul.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof(bias)),
                     op, "setting the bias");
        cublas.Check(cublas.cublasLtMatmul(borrowed->ltHandle, plan.matmul.get(), &gemm.alpha, gemm.a.data,
                                           plan.a.get(), gemm.b.data, plan.b.get(), &gemm.beta, gemm.c.data,
                                           plan.c.get(), gemm.c.data, plan.c.get(), &plan.algorithm.value(),
                                           workspace, detail::CublasWorkspaceBytes(devID), stream),
                     op, "the product");
    }
};

}  // namespace
}  // namespace blas

bool detail::RunCublasLt(const Gemm& gemm, const void* bias, int devID, const Stream& stream, void* workspace,
                         const char* op) {
    const blas::Call call{blas::ColumnMajorGemm(gemm), bias, devID, stream.HandleFor(devID), workspace, op};
    if (!call.PlanOf(blas::BorrowedHandle(devID, op)).algorithm) return false;
    EnqueueOrRecord(call.stream, call);
    return true;
}

}  // namespace kbest
