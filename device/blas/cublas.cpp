// cuBLAS. The few parts of its interface that kbest uses are declared here, so that building needs no cuBLAS.
#include <cuda_runtime_api.h>
#include <kbest/blas.h>
#include <kbest/devices.h>
#include <kbest/error.h>
#include <library_types.h>

#include <map>
#include <mutex>
#include <utility>

#include "blas/library.h"
#include "gpu/outside_capture.h"

namespace kbest::detail {
namespace {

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

cudaDataType DataTypeOf(Gemm::Type type) {
    if (type == Gemm::Type::kFloat16) return CUDA_R_16F;
    if (type == Gemm::Type::kBFloat16) return CUDA_R_16BF;
    return type == Gemm::Type::kFloat64 ? CUDA_R_64F : CUDA_R_32F;
}

int Enqueue(const Cublas& cublas, Handle handle, const Gemm& gemm) {
    // cuBLAS writes by columns. A result by rows is its transpose by columns, which is b' * a'.
    const Gemm::Operand& c = gemm.c;
    const auto [a, b] = c.isByRows ? std::pair(gemm.b, gemm.a) : std::pair(gemm.a, gemm.b);
    const auto [m, n] = c.isByRows ? std::pair(gemm.n, gemm.m) : std::pair(gemm.m, gemm.n);
    const int transposeA = a.isByRows == c.isByRows ? kNoTranspose : kTranspose;
    const int transposeB = b.isByRows == c.isByRows ? kNoTranspose : kTranspose;

    const cudaDataType type = DataTypeOf(gemm.type);
    const bool isDouble = type == CUDA_R_64F;
    const int compute = isDouble                               ? kComputeFloat64
                        : type == CUDA_R_32F && gemm.allowTF32 ? kComputeTF32
                                                               : kComputeFloat32;
    const auto singleAlpha = static_cast<float>(gemm.alpha);
    const auto singleBeta = static_cast<float>(gemm.beta);
    const void* alpha = isDouble ? static_cast<const void*>(&gemm.alpha) : &singleAlpha;
    const void* beta = isDouble ? static_cast<const void*>(&gemm.beta) : &singleBeta;
    if (gemm.batch == 1) {
        return cublas.gemm(handle, transposeA, transposeB, m, n, gemm.k, alpha, a.data, type, a.pitch, b.data,
                           type, b.pitch, beta, c.data, type, c.pitch, compute, kDefaultAlgorithm);
    }
    return cublas.batchedGemm(handle, transposeA, transposeB, m, n, gemm.k, alpha, a.data, type, a.pitch,
                              a.batchStride, b.data, type, b.pitch, b.batchStride, beta, c.data, type,
                              c.pitch, c.batchStride, gemm.batch, compute, kDefaultAlgorithm);
}

}  // namespace

// The sizes that cuBLAS asks for to use its fastest kernels.
std::size_t CublasWorkspaceBytes(int devID) {
    return std::size_t{GDevs.GetGPU(devID).limits.computeCapability >= 90 ? 32U : 4U} << 20;
}

void RunCublas(const Gemm& gemm, int devID, const Stream& stream, void* workspace, const char* op) {
    // A new handle and a kernel's first use allocate memory, which would otherwise spoil a capture.
    const gpu::OutsideCapture outside;
    // A new thread has a current GPU but no context yet, and some of cuBLAS's kernels do not bind one.
    CheckCuda(cudaSetDevice(devID), "cudaSetDevice");
    // If this throws, the next call tries again.
    static Cublas& cublas = *new Cublas(op);
    const BorrowedHandle handle(cublas, devID, op);
    // Setting the stream drops the workspace, so it comes first.
    cublas.Check(cublas.setStream(handle.Get(), stream.HandleFor(devID)), op, "setting the stream");
    cublas.Check(cublas.setWorkspace(handle.Get(), workspace, CublasWorkspaceBytes(devID)), op,
                 "setting the workspace");
    cublas.Check(Enqueue(cublas, handle.Get(), gemm), op, "the product");
}

}  // namespace kbest::detail
