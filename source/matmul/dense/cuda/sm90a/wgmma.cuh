// A warpgroup's product on Hopper's tensor cores: sums[64 x kRows] += weights[64 x 16] x inputs[kRows x 16]'.
//
// A warpgroup is four neighbouring warps. Both operands lie in shared memory as slabs: rows of 64 items, with
// the 128-byte swizzle. Lane 4g + t of warp w holds in sums[i] the product of weight row
// 16w + g + 8 (i / 2 % 2) and input row 8 (i / 4) + 2t + i % 2.
#pragma once

#include <kbest/dtype.h>

#include <cstdint>
#include <type_traits>

#include "matmul/dense/cuda/kernels.h"

namespace kbest::dense {

// A slab starts at a multiple of this, the bytes of the eight rows after which the swizzle repeats.
inline constexpr unsigned kSlabAlignment = 8 * kSlabRowBytes;

// An operand's descriptor counts addresses in units of 16 bytes.
inline constexpr unsigned kOperandUnit = 16;
__device__ inline unsigned OperandAt(unsigned address) { return (address & 0x3FFFF) / kOperandUnit; }

// Its upper half has the distance between groups of eight rows, and the kind of swizzle.
__device__ inline std::uint64_t DescriptorOf(unsigned operand) {
    std::uint64_t descriptor;
    asm("mov.b64 %0, {%1, %2};"
        : "=l"(descriptor)
        : "r"(operand), "n"(kSlabAlignment / kOperandUnit | 1 << 30));
    return descriptor;
}

#define KBEST_FOUR(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3])
#define KBEST_SUMS_16(i) KBEST_FOUR(i), KBEST_FOUR((i) + 4)
#define KBEST_SUMS_32(i) KBEST_SUMS_16(i), KBEST_SUMS_16((i) + 8)
#define KBEST_SUMS_64(i) KBEST_SUMS_32(i), KBEST_SUMS_32((i) + 16)
#define KBEST_SUMS_128(i) KBEST_SUMS_64(i), KBEST_SUMS_64((i) + 32)
#define KBEST_NAMES_16 "%2, %3, %4, %5, %6, %7, %8, %9"
#define KBEST_NAMES_32 KBEST_NAMES_16 ", %10, %11, %12, %13, %14, %15, %16, %17"
#define KBEST_NAMES_64 \
    KBEST_NAMES_32 ", %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33"
#define KBEST_NAMES_128                                                                \
    KBEST_NAMES_64                                                                     \
    ", %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49" \
    ", %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65"
// The descriptors pass for outputs so that they come first, and the sums have the same names in every size.
#define KBEST_WGMMA(rows, type)                                                                             \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #rows "k16.f32." type "." type " {" KBEST_NAMES_##rows \
                 "}, %0, %1, 1, 1, 1, 0, 0;"                                                                \
                 : "+l"(weights), "+l"(inputs), KBEST_SUMS_##rows(0))
#define KBEST_WGMMA_IF(rows)                                                                   \
    if constexpr (2 * kSums == (rows) && std::is_same_v<T, Float16>) KBEST_WGMMA(rows, "f16"); \
    if constexpr (2 * kSums == (rows) && std::is_same_v<T, BFloat16>) KBEST_WGMMA(rows, "bf16")

template <class T, int kSums>
__device__ void StartProduct(float (&sums)[kSums], std::uint64_t weights, std::uint64_t inputs) {
    KBEST_WGMMA_IF(16);
    KBEST_WGMMA_IF(32);
    KBEST_WGMMA_IF(64);
    KBEST_WGMMA_IF(128);
}

// Starts the product of two slabs, given by OperandAt, as one group. The sums must not be touched until
// AwaitSums.
template <class T, int kSums>
__device__ void StartSlabProduct(float (&sums)[kSums], unsigned weights, unsigned inputs) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int byte = 0; byte < kSlabRowBytes; byte += 32)
        StartProduct<T>(sums, DescriptorOf(weights + byte / kOperandUnit),
                        DescriptorOf(inputs + byte / kOperandUnit));
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Returns when all but the last kPending groups have ended.
template <int kPending>
__device__ void AwaitProducts() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// The empty statements keep the compiler from moving a read of the sums before the wait.
template <int kSums>
__device__ void AwaitSums(float (&sums)[kSums]) {
    AwaitProducts<0>();
#pragma unroll
    for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

}  // namespace kbest::dense
