// Plain products with cuBLAS.
#include "blas/cublas.h"

#include <kbest/devices.h>

namespace kbest {
namespace blas {
namespace {

int Enqueue(const Cublas& cublas, Handle handle, const Gemm& gemm) {
    const ColumnProduct p(gemm);
    const Gemm::Operand& c = gemm.c;
    if (gemm.batch == 1) {
        return cublas.gemm(handle, p.transposeA, p.transposeB, p.m, p.n, gemm.k, p.Alpha(), p.a.data, p.type,
                           p.a.pitch, p.b.data, p.type, p.b.pitch, p.Beta(), c.data, p.type, c.pitch,
                           p.compute, kDefaultAlgorithm);
    }
    return cublas.batchedGemm(handle, p.transposeA, p.transposeB, p.m, p.n, gemm.k, p.Alpha(), p.a.data,
                              p.type, p.a.pitch, p.a.batchStride, p.b.data, p.type, p.b.pitch,
                              p.b.batchStride, p.Beta(), c.data, p.type, c.pitch, c.batchStride, gemm.batch,
                              p.compute, kDefaultAlgorithm);
}

}  // namespace

Cublas& TheCublas(const char* op) {
    static Cublas& cublas = *new Cublas(op);
    return cublas;
}

}  // namespace blas

// The sizes that cuBLAS asks for to use its fastest kernels.
std::size_t detail::CublasWorkspaceBytes(int devID) {
    return std::size_t{GDevs.GetGPU(devID).limits.computeCapability >= 90 ? 32U : 4U} << 20;
}

void detail::RunCublas(const Gemm& gemm, int devID, const Stream& stream, void* workspace, const char* op) {
    blas::WithCublas(devID, op, [&](const blas::Cublas& cublas, blas::Handle handle) {
        // Setting the stream drops the workspace, so it comes first.
        cublas.Check(cublas.setStream(handle, stream.HandleFor(devID)), op, "setting the stream");
        cublas.Check(cublas.setWorkspace(handle, workspace, CublasWorkspaceBytes(devID)), op,
                     "setting the workspace");
        cublas.Check(blas::Enqueue(cublas, handle, gemm), op, "the product");
    });
}

}  // namespace kbest
