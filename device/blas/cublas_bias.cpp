// A product that adds a bias as it writes, with cuBLASLt.
#include <cstdint>
#include <memory>

#include "blas/cublas.h"

namespace kbest {
namespace blas {
namespace {

enum ProductAttribute : int { kTransposeA = 3, kTransposeB = 4, kEpilogue = 7, kBiasPointer = 8 };
enum Wish : int {
    kWorkspaceBytes = 1,
    kWaysToSum = 3,
    kAlignmentA = 5,
    kAlignmentB,
    kAlignmentC,
    kAlignmentD
};

constexpr std::uint32_t kAddBias = 4;
constexpr std::uint32_t kSumInComputeType = 2;

// cublasLtMatmulHeuristicResult_t, which starts with the kernel.
struct FoundKernel {
    std::uint64_t words[12];
};

using Owned = std::unique_ptr<void, int (*)(Handle)>;

std::uint32_t AlignmentOf(const void* data) {
    const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(data) | 256;
    return static_cast<std::uint32_t>(address & -address);
}

// Makes cuBLASLt's descriptions of a call.
struct Describer {
    const Cublas& cublas;
    const char* op;

    template <class... Arguments, class... Given>
    Owned New(int (*create)(Handle*, Arguments...), int (*destroy)(Handle), Given... given) const {
        Handle made = nullptr;
        cublas.Check(create(&made, given...), op, "describing a product");
        return {made, destroy};
    }

    template <class T>
    void Set(int (*set)(Handle, int, const void*, std::size_t), const Owned& owner, int attribute,
             T value) const {
        cublas.Check(set(owner.get(), attribute, &value, sizeof(value)), op, "describing a product");
    }

    // `rows` x `columns` is its size after any transpose.
    [[nodiscard]] Owned Matrix(cudaDataType type, int transpose, int rows, int columns, int pitch) const {
        if (transpose == kTranspose) std::swap(rows, columns);
        return New(cublas.newMatrix, cublas.deleteMatrix, type, rows, columns, pitch);
    }

    [[nodiscard]] Owned Product(const ColumnProduct& p, const void* bias) const {
        Owned product = New(cublas.newProduct, cublas.deleteProduct, p.compute,
                            p.type == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F);
        Set(cublas.setProduct, product, kTransposeA, p.transposeA);
        Set(cublas.setProduct, product, kTransposeB, p.transposeB);
        Set(cublas.setProduct, product, kEpilogue, kAddBias);
        Set(cublas.setProduct, product, kBiasPointer, bias);
        return product;
    }

    [[nodiscard]] Owned Wishes(const ColumnProduct& p, const void* result, const void* bias,
                               std::uint64_t workspaceBytes) const {
        Owned wishes = New(cublas.newWishes, cublas.deleteWishes);
        Set(cublas.setWish, wishes, kWorkspaceBytes, workspaceBytes);
        Set(cublas.setWish, wishes, kWaysToSum, kSumInComputeType);
        Set(cublas.setWish, wishes, kAlignmentA, AlignmentOf(p.a.data));
        Set(cublas.setWish, wishes, kAlignmentB, AlignmentOf(p.b.data));
        // The bias is read as the result is written.
        for (const Wish wish : {kAlignmentC, kAlignmentD})
            Set(cublas.setWish, wishes, wish, std::min(AlignmentOf(result), AlignmentOf(bias)));
        return wishes;
    }
};

}  // namespace
}  // namespace blas

bool detail::RunCublasWithBias(const Gemm& gemm, const void* bias, int devID, const Stream& stream,
                               void* workspace, const char* op) {
    return blas::WithCublas(devID, op, [&](const blas::Cublas& cublas, blas::Handle handle) {
        const blas::ColumnProduct p(gemm);
        const blas::Describer describe{cublas, op};
        const std::size_t bytes = CublasWorkspaceBytes(devID);
        const blas::Owned product = describe.Product(p, bias);
        const blas::Owned a = describe.Matrix(p.type, p.transposeA, p.m, gemm.k, p.a.pitch);
        const blas::Owned b = describe.Matrix(p.type, p.transposeB, gemm.k, p.n, p.b.pitch);
        const blas::Owned c = describe.Matrix(p.type, blas::kNoTranspose, p.m, p.n, gemm.c.pitch);
        const blas::Owned wishes = describe.Wishes(p, gemm.c.data, bias, bytes);

        // Returns cuBLASLt's status, or -1 if it has no kernel for `rows` rows.
        const auto multiplyAsFor = [&](int rows) {
            const blas::Owned likeA = describe.Matrix(p.type, p.transposeA, rows, gemm.k, p.a.pitch);
            const blas::Owned likeC = describe.Matrix(p.type, blas::kNoTranspose, rows, p.n, gemm.c.pitch);
            blas::FoundKernel kernel{};
            int found = 0;
            const int status = cublas.findKernel(handle, product.get(), likeA.get(), b.get(), likeC.get(),
                                                 likeC.get(), wishes.get(), 1, &kernel, &found);
            if (status != 0 || found == 0) return -1;
            return cublas.multiply(handle, product.get(), p.Alpha(), p.a.data, a.get(), p.b.data, b.get(),
                                   p.Beta(), gemm.c.data, c.get(), gemm.c.data, c.get(), &kernel, workspace,
                                   bytes, stream.HandleFor(devID));
        };
        // It chooses kernels that are up to 12% faster for a size that is a multiple of 64, and they take the
        // others too. One that does not is refused before it runs.
        const std::int64_t rounded = (std::int64_t{p.m} + 63) / 64 * 64;
        const bool mayRound =
            p.m % 8 == 0 && rounded != p.m && rounded <= gemm.c.pitch && p.transposeA == blas::kTranspose;
        if (mayRound && multiplyAsFor(static_cast<int>(rounded)) == 0) return true;
        const int status = multiplyAsFor(p.m);
        if (status == -1) return false;
        cublas.Check(status, op, "the product");
        return true;
    });
}

}  // namespace kbest
