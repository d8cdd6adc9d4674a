// cuBLAS and cuBLASLt. The types come from their headers, but the library is opened on first use: it has over
// half a gigabyte, and merely linking it would add 0.4 s to the start of every program.
#pragma once

#include <cublasLt.h>
#include <kbest/blas.h>

#include <map>
#include <memory>

#include "blas/library.h"
#include "gpu/outside_capture.h"

namespace kbest::blas {

using detail::Gemm;

// A member with the name and the type of one of the library's functions.
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name that is being declared.
#define KBEST_FUNCTION(name) decltype(::name)* const name = library.Find<decltype(::name)>(#name)

struct Cublas {
    explicit Cublas(const char* op);

    // Throws in `op`'s name unless the status is a success.
    void Check(cublasStatus_t status, const char* op, const char* step) const;

    const Library library;
    KBEST_FUNCTION(cublasCreate_v2);
    KBEST_FUNCTION(cublasGetStatusString);
    KBEST_FUNCTION(cublasSetMathMode);
    KBEST_FUNCTION(cublasSetStream_v2);
    KBEST_FUNCTION(cublasSetWorkspace_v2);
    KBEST_FUNCTION(cublasGemmEx_64);
    KBEST_FUNCTION(cublasGemmStridedBatchedEx_64);
    // cuBLAS loads cuBLASLt, so these are found through it.
    KBEST_FUNCTION(cublasLtCreate);
    KBEST_FUNCTION(cublasLtMatmulDescCreate);
    KBEST_FUNCTION(cublasLtMatmulDescSetAttribute);
    KBEST_FUNCTION(cublasLtMatmulDescDestroy);
    KBEST_FUNCTION(cublasLtMatrixLayoutCreate);
    KBEST_FUNCTION(cublasLtMatrixLayoutDestroy);
    KBEST_FUNCTION(cublasLtMatmulPreferenceCreate);
    KBEST_FUNCTION(cublasLtMatmulPreferenceSetAttribute);
    KBEST_FUNCTION(cublasLtMatmulPreferenceDestroy);
    KBEST_FUNCTION(cublasLtMatmulAlgoGetHeuristic);
    KBEST_FUNCTION(cublasLtMatmulAlgoCheck);
    KBEST_FUNCTION(cublasLtMatmul);
};

#undef KBEST_FUNCTION

// A product as cuBLAS sees it, without its addresses and factors. cuBLAS is column-major, and a row-major
// c = a * b is the column-major c' = b' * a', so for such a result the operands change places.
struct ColumnMajorShape {
    cudaDataType type, resultType;
    cublasComputeType_t computeType;
    cublasOperation_t transposeA, transposeB;
    int m, n, k;
    int pitchA, pitchB, pitchC;

    auto operator<=>(const ColumnMajorShape&) const = default;
};

struct ColumnMajorGemm {
    explicit ColumnMajorGemm(const Gemm& gemm);

    // cuBLAS reads its factors as doubles in a float64 product, and as floats in any other.
    union Factor {
        float single;
        double wide;
    };

    Gemm::Operand a, b, c;
    Factor alpha, beta;
    ColumnMajorShape shape = {};
};

// cuBLASLt's descriptors and kernel for one product, and all that they depend on.
struct LtPlan;
struct LtPlanKey {
    ColumnMajorShape shape;
    cublasLtEpilogue_t epilogue;
    std::uint32_t alignmentA, alignmentB, alignmentC;  // of the addresses, in bytes

    auto operator<=>(const LtPlanKey&) const = default;
};

// A cuBLAS handle, and the plans of the products that it has run.
struct Handle {
    cublasHandle_t handle = nullptr;
    // cuBLASLt would take the one above too. But in a program that exports a static cuBLASLt, as NiuTrans.NMT
    // does, that copy makes it, and it means nothing to the shared library that we call.
    cublasLtHandle_t ltHandle = nullptr;
    std::map<LtPlanKey, std::shared_ptr<const LtPlan>> plans;
};

// A handle for GPU devID, which no other thread has during this object's life. Each call brings its own
// stream and workspace, so work that is still running holds nothing of a handle's.
class BorrowedHandle {
public:
    // Opens the library on first use. If that throws, the next call tries again.
    BorrowedHandle(int devID, const char* op);
    ~BorrowedHandle();

    [[nodiscard]] const Cublas& Functions() const { return cublas_; }
    Handle* operator->() const { return &entry_.mapped(); }

private:
    // A new handle and a kernel's first use allocate memory, which would otherwise spoil a capture.
    gpu::OutsideCapture outside_;
    const Cublas& cublas_;
    std::multimap<int, Handle>::node_type entry_;
};

}  // namespace kbest::blas
