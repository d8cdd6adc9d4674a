// CBLAS. Its interface is declared here, so that building needs no BLAS.
#include <kbest/blas.h>
#include <kbest/error.h>
#include <kbest/log.h>

#include <atomic>
#include <cstddef>
#include <memory>

#include "blas/library.h"
#include "blas/mkl_threads.h"

namespace kbest::detail {
namespace {

enum CblasConstant : int { kRowMajor = 101, kColumnMajor = 102, kNoTranspose = 111, kTranspose = 112 };

// A library reads sizes as 32 or as 64 bits, and MKL lets the program choose. On 64-bit Linux each argument
// fills a register or a stack slot of 64 bits, so a size that is passed in full is right for both kinds.
using Size = std::ptrdiff_t;

template <class T>
using CblasGemm = void(int layout, int transposeA, int transposeB, Size m, Size n, Size k, T alpha,
                       const T* a, Size pitchA, const T* b, Size pitchB, T beta, T* c, Size pitchC);

constexpr const char* kVariable = "KBEST_CBLAS";
constexpr const char* kAdvice = "Install one (libopenblas0 on Debian and Ubuntu)";

blas::Library OpenLibrary(const char* op) {
    // Two versions of MKL in one process would call each other's functions, so the program's own comes first.
    const std::vector<std::string> mkl = blas::LoadedFirst({"libmkl_rt.so.3", "libmkl_rt.so.2"});
    return {{"a CBLAS library", kVariable, "cblas_sgemm", kAdvice},
            {"libopenblas.so.0", mkl[0], mkl[1], "libflexiblas.so.3", "libblis.so.4", "libcblas.so.3",
             "libblas.so.3"},
            op};
}

// Any BLAS may go by the two generic names, but a tuned one that shares the reference's global variable has
// been found under its own name before.
bool IsReference(const blas::Library& library) {
    const bool hasGenericName = library.File() == "libcblas.so.3" || library.File() == "libblas.so.3";
    return hasGenericName && library.Has("RowMajorStrg");
}

struct Cblas {
    explicit Cblas(const char* op) : library(OpenLibrary(op)) {
        if (IsReference(library) && !blas::IsSet(kVariable)) {
            throw IOError(MakeMessage(op,
                                      ": the only CBLAS library here is the reference BLAS, which is many "
                                      "times as slow as a tuned one. ",
                                      kAdvice, ", or set ", kVariable, "=", library.File(),
                                      " to use it anyway"));
        }
    }

    blas::Library library;
    CblasGemm<float>* sgemm = library.Find<CblasGemm<float>>("cblas_sgemm");
    CblasGemm<double>* dgemm = library.Find<CblasGemm<double>>("cblas_dgemm");
    blas::MklThreads mklThreads{library};
};

// A lock around the opening, or a static's guard, would stay taken for ever in a child that was forked
// meanwhile. So racing threads may each open the library, and the first to finish wins.
std::atomic<const Cblas*> openedCblas = nullptr;

// If this throws, the next call tries again.
const Cblas& OpenCblas(const char* op) {
    const Cblas* opened = openedCblas.load();
    if (opened != nullptr) return *opened;
    auto mine = std::make_unique<const Cblas>(op);
    return openedCblas.compare_exchange_strong(opened, mine.get()) ? *mine.release() : *opened;
}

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

bool HasTunedCblas(const char* op) {
    // A search that fails takes longer than a small product, so it is not repeated here.
    static constinit std::atomic<bool> isMissing = false;
    if (isMissing) return openedCblas != nullptr;
    try {
        OpenCblas(op);
    } catch (const IOError& error) {
        if (blas::IsSet(kVariable)) throw;
        Log(LogLevel::Info, error.what(), ". Until then, ", op, " uses its own products");
        isMissing = true;
    }
    return !isMissing;
}

void RunCblas(const Gemm& gemm, const char* op) {
    const Cblas& cblas = OpenCblas(op);
    cblas.mklThreads.Run([&] {
        if (gemm.type == Gemm::Type::kFloat64) return Multiply(cblas.dgemm, gemm);
        Multiply(cblas.sgemm, gemm);
    });
}

}  // namespace kbest::detail
