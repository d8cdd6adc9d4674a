// CBLAS with 32-bit sizes. Its interface is declared here, so that building needs no BLAS.
#include <kbest/blas.h>

#include "blas/library.h"

namespace kbest::detail {
namespace {

enum CblasConstant : int { kRowMajor = 101, kColumnMajor = 102, kNoTranspose = 111, kTranspose = 112 };

template <class T>
using CblasGemm = void(int layout, int transposeA, int transposeB, int m, int n, int k, T alpha, const T* a,
                       int pitchA, const T* b, int pitchB, T beta, T* c, int pitchC);

struct Cblas {
    explicit Cblas(const char* op) {
        const blas::Library library({"a CBLAS library", "KBEST_CBLAS", "cblas_sgemm",
                                     "Install one (libopenblas0 on Debian and Ubuntu)"},
                                    {"libopenblas.so.0", "libmkl_rt.so.2", "libflexiblas.so.3",
                                     "libblis.so.4", "libcblas.so.3", "libblas.so.3"},
                                    op);
        library.Find("cblas_sgemm", sgemm);
        library.Find("cblas_dgemm", dgemm);
    }

    CblasGemm<float>* sgemm = nullptr;
    CblasGemm<double>* dgemm = nullptr;
};

template <class T>
void Multiply(CblasGemm<T>* multiply, const Gemm& gemm) {
    const auto transpose = [&](const Gemm::Operand& x) {
        return x.isByRows == gemm.c.isByRows ? kNoTranspose : kTranspose;
    };
    for (int i = 0; i < gemm.batch; ++i) {
        const auto matrix = [i](const Gemm::Operand& x) {
            return static_cast<T*>(x.data) + i * x.batchStride;
        };
        multiply(gemm.c.isByRows ? kRowMajor : kColumnMajor, transpose(gemm.a), transpose(gemm.b), gemm.m,
                 gemm.n, gemm.k, static_cast<T>(gemm.alpha), matrix(gemm.a), gemm.a.pitch, matrix(gemm.b),
                 gemm.b.pitch, static_cast<T>(gemm.beta), matrix(gemm.c), gemm.c.pitch);
    }
}

}  // namespace

void RunCblas(const Gemm& gemm, const char* op) {
    // If this throws, the next call tries again.
    static const Cblas cblas(op);
    if (gemm.type == Gemm::Type::kFloat64) return Multiply(cblas.dgemm, gemm);
    Multiply(cblas.sgemm, gemm);
}

}  // namespace kbest::detail
