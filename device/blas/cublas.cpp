// Opening cuBLAS, lending its handles, and products without a bias.
#include "blas/cublas.h"

#include <kbest/devices.h>
#include <kbest/error.h>
#include <kbest/recording.h>

#include <mutex>

namespace kbest {
namespace blas {
namespace {

// cuBLAS brings its own CUDA runtime, and versions 12 and 13 agree on all that kbest calls. So a framework's
// copy serves even if it is of the other version, and saves loading a second one.
std::vector<std::string> CublasFiles() {
    constexpr int kOwnVersion = CUDART_VERSION / 1000;
    const std::string own = MakeMessage("libcublas.so.", kOwnVersion);
    const std::string other = MakeMessage("libcublas.so.", kOwnVersion == 12 ? 13 : 12);
    return LoadedFirst({own, KBEST_CUDA_LIBRARY_DIR "/" + own, other});
}

// Neither the library nor a handle is ever destroyed, since that waits for the GPU, and CUDA may be gone at
// exit.
const Cublas& TheCublas(const char* op) {
    static const Cublas& cublas = *new Cublas(op);
    return cublas;
}

// By device. There are as many handles as calls ever ran at once.
std::multimap<int, Handle>& IdleHandles() {
    static auto& idle = *new std::multimap<int, Handle>;
    return idle;
}
constinit std::mutex idleMutex;

cudaDataType DataTypeOf(Gemm::Type type) {
    if (type == Gemm::Type::kFloat16) return CUDA_R_16F;
    if (type == Gemm::Type::kBFloat16) return CUDA_R_16BF;
    return type == Gemm::Type::kFloat64 ? CUDA_R_64F : CUDA_R_32F;
}

cublasComputeType_t ComputeTypeOf(const Gemm& gemm) {
    if (gemm.type == Gemm::Type::kFloat64) return CUBLAS_COMPUTE_64F;
    return gemm.type == Gemm::Type::kFloat32 && gemm.allowTF32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                               : CUBLAS_COMPUTE_32F;
}

ColumnMajorGemm::Factor FactorOf(const Gemm& gemm, double value) {
    if (gemm.type == Gemm::Type::kFloat64) return {.wide = value};
    return {.single = static_cast<float>(value)};
}

void Multiply(const Gemm& gemm, int devID, const Stream& stream, void* workspace, const char* op) {
    const BorrowedHandle borrowed(devID, op);
    const Cublas& cublas = borrowed.Functions();
    cublasHandle_t handle = borrowed->handle;
    // Setting the stream drops the workspace, so it comes first.
    cublas.Check(cublas.cublasSetStream_v2(handle, stream.HandleFor(devID)), op, "setting the stream");
    cublas.Check(cublas.cublasSetWorkspace_v2(handle, workspace, detail::CublasWorkspaceBytes(devID)), op,
                 "setting the workspace");

    const auto [a, b, c, alpha, beta, s] = ColumnMajorGemm(gemm);
    const cublasStatus_t status =
        gemm.batch == 1
            ? cublas.cublasGemmEx_64(handle, s.transposeA, s.transposeB, s.m, s.n, s.k, &alpha, a.data,
                                     s.type, a.pitch, b.data, s.type, b.pitch, &beta, c.data, s.resultType,
                                     c.pitch, s.computeType, CUBLAS_GEMM_DEFAULT)
            : cublas.cublasGemmStridedBatchedEx_64(
                  handle, s.transposeA, s.transposeB, s.m, s.n, s.k, &alpha, a.data, s.type, a.pitch,
                  a.batchStride, b.data, s.type, b.pitch, b.batchStride, &beta, c.data, s.resultType, c.pitch,
                  c.batchStride, gemm.batch, s.computeType, CUBLAS_GEMM_DEFAULT);
    cublas.Check(status, op, "the product");
}

}  // namespace

Cublas::Cublas(const char* op)
    : library({"cuBLAS", "KBEST_CUBLAS", "cublasCreate_v2",
               "Put the CUDA toolkit's libraries on the loader's path"},
              CublasFiles(), op) {}

void Cublas::Check(cublasStatus_t status, const char* op, const char* step) const {
    if (status == CUBLAS_STATUS_SUCCESS) return;
    const std::string message =
        MakeMessage(op, ": cuBLAS failed in ", step, ": ", cublasGetStatusString(status));
    if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfMemory(message);
    // cuBLAS does not tell CUDA's own error, which matters if it is a sticky one.
    CheckCuda(cudaFree(nullptr), message.c_str());
    throw DeviceFault(message, cudaErrorUnknown, false);
}

ColumnMajorGemm::ColumnMajorGemm(const Gemm& gemm)
    : a(gemm.c.isByRows ? gemm.b : gemm.a),
      b(gemm.c.isByRows ? gemm.a : gemm.b),
      c(gemm.c),
      alpha(FactorOf(gemm, gemm.alpha)),
      beta(FactorOf(gemm, gemm.beta)) {
    const auto transpose = [&](const Gemm::Operand& x) {
        return x.isByRows == c.isByRows ? CUBLAS_OP_N : CUBLAS_OP_T;
    };
    shape = {.type = DataTypeOf(gemm.type),
             .resultType = gemm.hasFloat32Result ? CUDA_R_32F : DataTypeOf(gemm.type),
             .computeType = ComputeTypeOf(gemm),
             .transposeA = transpose(a),
             .transposeB = transpose(b),
             .m = c.isByRows ? gemm.n : gemm.m,
             .n = c.isByRows ? gemm.m : gemm.n,
             .k = gemm.k,
             .pitchA = a.pitch,
             .pitchB = b.pitch,
             .pitchC = c.pitch};
}

BorrowedHandle::BorrowedHandle(int devID, const char* op) : cublas_(TheCublas(op)) {
    // A new thread has a current GPU but no context yet, and some of cuBLAS's kernels do not bind one.
    CheckCuda(cudaSetDevice(devID), "cudaSetDevice");
    const std::lock_guard lock(idleMutex);
    auto found = IdleHandles().find(devID);
    if (found == IdleHandles().end()) {
        cublasHandle_t handle = nullptr;
        cublas_.Check(cublas_.cublasCreate_v2(&handle), op, "creating a handle");
        // Partial sums in 16 bits could overflow where the whole sum does not.
        cublas_.Check(cublas_.cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), op,
                      "setting the math mode");
        cublasLtHandle_t ltHandle = nullptr;
        cublas_.Check(cublas_.cublasLtCreate(&ltHandle), op, "creating a handle");
        found = IdleHandles().emplace(devID, Handle{handle, ltHandle, {}});
    }
    entry_ = IdleHandles().extract(found);
}

BorrowedHandle::~BorrowedHandle() {
    const std::lock_guard lock(idleMutex);
    IdleHandles().insert(std::move(entry_));
}

}  // namespace blas

// The sizes that cuBLAS asks for to use its fastest kernels.
std::size_t detail::CublasWorkspaceBytes(int devID) {
    return std::size_t{GDevs.GetGPU(devID).limits.computeCapability >= 90 ? 32U : 4U} << 20;
}

void detail::RunCublas(const Gemm& gemm, int devID, const Stream& stream, void* workspace, const char* op) {
    EnqueueOrRecord(stream.HandleFor(devID), [=] { blas::Multiply(gemm, devID, stream, workspace, op); });
}

}  // namespace kbest
