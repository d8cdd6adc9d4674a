// cuBLAS. The few parts of its interface that kbest uses are declared here, so that building needs no cuBLAS.
#pragma once

#include <cuda_runtime_api.h>
#include <kbest/blas.h>
#include <kbest/error.h>
#include <library_types.h>

#include <map>
#include <mutex>
#include <utility>

#include "blas/library.h"
#include "gpu/outside_capture.h"

namespace kbest::blas {

using detail::Gemm;

using Handle = void*;

enum CublasConstant : int {
    kStatusAllocFailed = 3,
    kNoTranspose = 0,
    kTranspose = 1,
    kDefaultAlgorithm = -1,
    kNoReducedPrecisionSums = 16,
    kComputeFloat32 = 68,
    kComputeFloat64 = 70,
    kComputeTF32 = 77,
};

struct Cublas {
    explicit Cublas(const char* op) {
        const std::string file = MakeMessage("libcublas.so.", CUDART_VERSION / 1000);
        const blas::Library library({"cuBLAS", "KBEST_CUBLAS", "cublasCreate_v2",
                                     "Put the CUDA toolkit's libraries on the loader's path"},
                                    {file, KBEST_CUDA_LIBRARY_DIR "/" + file}, op);
        library.Find("cublasCreate_v2", create);
        library.Find("cublasGetStatusString", statusString);
        library.Find("cublasSetMathMode", setMathMode);
        library.Find("cublasSetStream_v2", setStream);
        library.Find("cublasSetWorkspace_v2", setWorkspace);
        library.Find("cublasGemmEx", gemm);
        library.Find("cublasGemmStridedBatchedEx", batchedGemm);
        library.Find("cublasLtMatmulDescCreate", newProduct);
        library.Find("cublasLtMatmulDescSetAttribute", setProduct);
        library.Find("cublasLtMatmulDescDestroy", deleteProduct);
        library.Find("cublasLtMatrixLayoutCreate", newMatrix);
        library.Find("cublasLtMatrixLayoutDestroy", deleteMatrix);
        library.Find("cublasLtMatmulPreferenceCreate", newWishes);
        library.Find("cublasLtMatmulPreferenceSetAttribute", setWish);
        library.Find("cublasLtMatmulPreferenceDestroy", deleteWishes);
        library.Find("cublasLtMatmulAlgoGetHeuristic", findKernel);
        library.Find("cublasLtMatmul", multiply);
    }

    void Check(int status, const char* op, const char* step) const {
        if (status == 0) return;
        const std::string message = MakeMessage(op, ": cuBLAS failed in ", step, ": ", statusString(status));
        if (status == kStatusAllocFailed) throw OutOfMemory(message);
        // cuBLAS does not tell CUDA's own error, which matters if it is a sticky one.
        CheckCuda(cudaFree(nullptr), message.c_str());
        throw DeviceFault(message, cudaErrorUnknown, false);
    }

    int (*create)(Handle*) = nullptr;
    const char* (*statusString)(int) = nullptr;
    int (*setMathMode)(Handle, int) = nullptr;
    int (*setStream)(Handle, cudaStream_t) = nullptr;
    int (*setWorkspace)(Handle, void*, std::size_t) = nullptr;
    int (*gemm)(Handle, int transposeA, int transposeB, int m, int n, int k, const void* alpha, const void* a,
                cudaDataType, int pitchA, const void* b, cudaDataType, int pitchB, const void* beta, void* c,
                cudaDataType, int pitchC, int computeType, int algorithm) = nullptr;
    int (*batchedGemm)(Handle, int transposeA, int transposeB, int m, int n, int k, const void* alpha,
                       const void* a, cudaDataType, int pitchA, long long strideA, const void* b,
                       cudaDataType, int pitchB, long long strideB, const void* beta, void* c, cudaDataType,
                       int pitchC, long long strideC, int batch, int computeType, int algorithm) = nullptr;

    // cuBLASLt, which cuBLAS loads. It takes cuBLAS's handles too.
    int (*newProduct)(Handle*, int computeType, cudaDataType scaleType) = nullptr;
    int (*setProduct)(Handle, int attribute, const void* value, std::size_t) = nullptr;
    int (*deleteProduct)(Handle) = nullptr;
    int (*newMatrix)(Handle*, cudaDataType, std::uint64_t rows, std::uint64_t columns,
                     std::int64_t pitch) = nullptr;
    int (*deleteMatrix)(Handle) = nullptr;
    int (*newWishes)(Handle*) = nullptr;
    int (*setWish)(Handle, int attribute, const void* value, std::size_t) = nullptr;
    int (*deleteWishes)(Handle) = nullptr;
    int (*findKernel)(Handle, Handle product, Handle a, Handle b, Handle c, Handle d, Handle wishes,
                      int wanted, void* kernels, int* found) = nullptr;
    int (*multiply)(Handle, Handle product, const void* alpha, const void* a, Handle, const void* b, Handle,
                    const void* beta, const void* c, Handle, void* d, Handle, const void* kernel,
                    void* workspace, std::size_t, cudaStream_t) = nullptr;

    // Handles are never destroyed, since that waits for the GPU, and CUDA may be gone at exit.
    std::mutex mutex;
    std::multimap<int, Handle> idleByDevice;
};

// A handle that no other thread has during this object's life. There are as many as calls ever ran at once.
// Each call brings its own stream and workspace, so work that is still running holds nothing of a handle's.
class BorrowedHandle {
public:
    BorrowedHandle(Cublas& cublas, int devID, const char* op) : cublas_(cublas) {
        const std::lock_guard lock(cublas.mutex);
        auto idle = cublas.idleByDevice.find(devID);
        if (idle == cublas.idleByDevice.end()) {
            Handle handle = nullptr;
            cublas.Check(cublas.create(&handle), op, "creating a handle");
            cublas.Check(cublas.setMathMode(handle, kNoReducedPrecisionSums), op, "setting the math mode");
            idle = cublas.idleByDevice.emplace(devID, handle);
        }
        entry_ = cublas.idleByDevice.extract(idle);
    }
    ~BorrowedHandle() {
        const std::lock_guard lock(cublas_.mutex);
        cublas_.idleByDevice.insert(std::move(entry_));
    }
    BorrowedHandle(const BorrowedHandle&) = delete;
    BorrowedHandle& operator=(const BorrowedHandle&) = delete;

    [[nodiscard]] Handle Get() const { return entry_.mapped(); }

private:
    Cublas& cublas_;
    std::multimap<int, Handle>::node_type entry_;
};

inline cudaDataType DataTypeOf(Gemm::Type type) {
    if (type == Gemm::Type::kFloat16) return CUDA_R_16F;
    if (type == Gemm::Type::kBFloat16) return CUDA_R_16BF;
    return type == Gemm::Type::kFloat64 ? CUDA_R_64F : CUDA_R_32F;
}

// A product in cuBLAS's terms. It writes by columns, and a result by rows is its transpose by columns: b' *
// a'.
struct ColumnProduct {
    explicit ColumnProduct(const Gemm& gemm)
        : a(gemm.c.isByRows ? gemm.b : gemm.a),
          b(gemm.c.isByRows ? gemm.a : gemm.b),
          m(gemm.c.isByRows ? gemm.n : gemm.m),
          n(gemm.c.isByRows ? gemm.m : gemm.n),
          transposeA(a.isByRows == gemm.c.isByRows ? kNoTranspose : kTranspose),
          transposeB(b.isByRows == gemm.c.isByRows ? kNoTranspose : kTranspose),
          type(DataTypeOf(gemm.type)),
          compute(type == CUDA_R_64F                     ? kComputeFloat64
                  : type == CUDA_R_32F && gemm.allowTF32 ? kComputeTF32
                                                         : kComputeFloat32),
          doubles{gemm.alpha, gemm.beta},
          singles{static_cast<float>(gemm.alpha), static_cast<float>(gemm.beta)} {}

    [[nodiscard]] const void* Alpha() const { return Factor(0); }
    [[nodiscard]] const void* Beta() const { return Factor(1); }
    [[nodiscard]] const void* Factor(int i) const {
        return type == CUDA_R_64F ? static_cast<const void*>(doubles + i) : singles + i;
    }

    Gemm::Operand a, b;
    int m, n, transposeA, transposeB;
    cudaDataType type;
    int compute;
    double doubles[2];
    float singles[2];
};

// Opens the library on first use. If that throws, the next call tries again.
Cublas& TheCublas(const char* op);

// Returns use(cublas, handle), on GPU devID.
template <class Use>
auto WithCublas(int devID, const char* op, const Use& use) {
    // A new handle and a kernel's first use allocate memory, which would otherwise spoil a capture.
    const gpu::OutsideCapture outside;
    // A new thread has a current GPU but no context yet, and some of cuBLAS's kernels do not bind one.
    CheckCuda(cudaSetDevice(devID), "cudaSetDevice");
    Cublas& cublas = TheCublas(op);
    const BorrowedHandle handle(cublas, devID, op);
    return use(cublas, handle.Get());
}

}  // namespace kbest::blas
