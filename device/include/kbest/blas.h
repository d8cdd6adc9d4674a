// cuBLAS, under MatrixMul and Dense, which are what programs call. It is opened on its first use.
#pragma once

#include <kbest/stream.h>

#include <cstddef>
#include <cstdint>

namespace kbest::detail {

// c = alpha * a * b + beta * c, `batch` times, for a of m x k and b of k x n. Every size is at least 1.
struct Gemm {
    enum class Type : std::uint8_t { kFloat32, kFloat64, kFloat16, kBFloat16 };

    // Distances are in elements.
    struct Operand {
        void* data = nullptr;
        bool isByRows = true;  // whether each row is dense, or else each column
        int pitch = 0;         // between those rows or columns
        std::int64_t batchStride = 0;
    };

    Type type = Type::kFloat32;
    int m = 0;
    int n = 0;
    int k = 0;
    int batch = 1;
    Operand a = {};
    Operand b = {};
    Operand c = {};
    double alpha = 1;
    double beta = 0;
    bool allowTF32 = false;
    bool hasFloat32Result = false;  // on a GPU, whatever the type of a and b
};

// Only a build with CUDA has these functions. A product throws IOError in `op`'s name if the library cannot
// be opened.
std::size_t CublasWorkspaceBytes(int devID);

// Enqueues the product on GPU devID, which is current. `workspace` is scratch of that size on `stream`.
void RunCublas(const Gemm& gemm, int devID, const Stream& stream, void* workspace, const char* op);

// The same for one product with a result by rows, and a bias: null, or n dense elements of the result's type
// to add to each row. It plans once for each layout. Returns false, and enqueues nothing, if cuBLASLt has no
// kernel for that.
bool RunCublasLt(const Gemm& gemm, const void* bias, int devID, const Stream& stream, void* workspace,
                 const char* op);

}  // namespace kbest::detail
