// Copies of slabs to shared memory by Hopper's tensor memory accelerator, and the barriers that count them
// in.
#pragma once

#include <kbest/launch.cuh>

#include <cuda.h>
#include <cudaTypedefs.h>

#include "core/table.h"
#include "matmul/dense/cuda/kernels.h"

namespace kbest::dense {

// Describes a matrix of 16-bit items for copies of `rows` rows of a slab. What lies outside it arrives as
// zeros.
inline CUtensorMap SlabMapOf(const core::Table& matrix, int rows) {
    // The runtime has the driver open, so the library need not link it.
    static const auto encode = [] {
        constexpr const char* kName = "cuTensorMapEncodeTiled";
        void* function = nullptr;
#if CUDART_VERSION >= 12050
        CheckCuda(cudaGetDriverEntryPointByVersion(kName, &function, 12000, cudaEnableDefault), kName);
#else
        CheckCuda(cudaGetDriverEntryPoint(kName, &function, cudaEnableDefault), kName);
#endif
        return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function);
    }();
    CUtensorMap map{};
    if (!matrix.IsPresent()) return map;
    const cuuint64_t sizes[] = {static_cast<cuuint64_t>(matrix.length),
                                static_cast<cuuint64_t>(matrix.outer)};
    const cuuint64_t pitch = 2 * (matrix.outer > 1 ? matrix.strides.outer : matrix.length);
    const cuuint32_t box[] = {kSlabItems, static_cast<cuuint32_t>(rows)};
    const cuuint32_t steps[] = {1, 1};
    const CUresult status = encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, matrix.data, sizes, &pitch, box,
                                   steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                   CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (status != CUDA_SUCCESS)
        throw Error(
            MakeMessage("Dense: cuTensorMapEncodeTiled failed with status ", static_cast<int>(status)));
    return map;
}

__device__ inline void PrefetchMap(const CUtensorMap& map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Shows this thread's earlier writes to shared memory to the copies and products that start after a barrier.
__device__ inline void FenceForAsyncWork() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// True in one lane of the warp. The compiler knows that, and so starts that lane's copies with no loop.
__device__ inline bool IsElected() {
    unsigned isElected = 0;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xFFFFFFFF; selp.u32 %0, 1, 0, p; }" : "=r"(isElected));
    return isElected != 0;
}

// An mbarrier. A phase ends when so many threads have arrived, and all the bytes that they expect.
struct PhaseBarrier {
    unsigned address;

    __device__ void Init(int arrivals) const {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
    }
    __device__ void ArriveIf(bool arrives) const {
        asm volatile(
            "{ .reg .pred p; setp.ne.u32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(
                address),
            "r"(unsigned{arrives})
            : "memory");
    }
    __device__ void ArriveAndExpect(int bytes) const {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                     : "memory");
    }
    __device__ void AwaitPhase(int parity) const {
        unsigned hasEnded = 0;
        do {
            asm volatile(
                "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; "
                "}"
                : "=r"(hasEnded)
                : "r"(address), "r"(parity)
                : "memory");
        } while (hasEnded == 0);
    }
};

#define KBEST_COPY_SLAB "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"

// Starts the copy of slab number `slab` of the rows from `row` on.
__device__ inline void CopySlab(unsigned target, const CUtensorMap& map, int slab, int row,
                                PhaseBarrier barrier) {
    asm volatile(KBEST_COPY_SLAB " [%0], [%1, {%2, %3}], [%4];" ::"r"(target), "l"(&map),
                 "r"(slab * kSlabItems), "r"(row), "r"(barrier.address)
                 : "memory");
}

__device__ inline void PrefetchSlabToL2(const CUtensorMap& map, int slab, int row, std::uint64_t policy) {
    asm volatile(
        "cp.async.bulk.prefetch.tensor.2d.L2.global.L2::cache_hint [%0, {%1, %2}], %3; // settled" ::"l"(
            &map),
        "r"(slab * kSlabItems), "r"(row), "l"(policy));
}

// CopySlab for settled memory, with a policy for L2.
__device__ inline void CopySettledSlab(unsigned target, const CUtensorMap& map, int slab, int row,
                                       PhaseBarrier barrier, std::uint64_t policy) {
    asm volatile(KBEST_COPY_SLAB ".L2::cache_hint [%0], [%1, {%2, %3}], [%4], %5; // settled" ::"r"(target),
                 "l"(&map), "r"(slab * kSlabItems), "r"(row), "r"(barrier.address), "l"(policy)
                 : "memory");
}

#undef KBEST_COPY_SLAB

}  // namespace kbest::dense
