// Loads that a kernel may make before AwaitEarlierKernels, so that they overlap the kernel before it.
//
// They are right only for settled memory: all writes to it ended before any kernel that is still running
// began. They pass by L1, which nothing promises to refresh before the wait. Their PTX comment tells the
// check of early accesses that they are meant.
#pragma once

#include <cstdint>

#include "core/held.cuh"
#include "core/math/packs.cuh"
#include "core/table.h"

namespace kbest::core {

__device__ inline uint4 LoadSettled(const uint4* address) {
    uint4 v;
    asm volatile("ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4]; // settled"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(address));
    return v;
}

// The policy for L2 under which a model's weights stream by. They outgrow it, and would else push out all
// that a step uses again, down to the code of its kernels.
__device__ inline std::uint64_t StreamingPolicy() {
    std::uint64_t policy = 0;
#if __CUDA_ARCH__ >= 800
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
#endif
    return policy;
}

__device__ inline uint4 StreamSettled(const uint4* address) {
#if __CUDA_ARCH__ >= 800
    uint4 v;
    asm volatile("ld.global.cg.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5; // settled"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(address), "l"(StreamingPolicy()));
    return v;
#else
    return LoadSettled(address);
#endif
}

__device__ inline int LoadSettled(const int* address) {
    int value;
    asm volatile("ld.global.cg.s32 %0, [%1]; // settled" : "=r"(value) : "l"(address));
    return value;
}

// Starts a copy of 16 such bytes to an address in shared memory, or of zeros.
__device__ inline void CopySettled(unsigned target, const uint4* source, bool isPresent) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2; // settled" ::"r"(target), "l"(source),
                 "r"(isPresent ? 16 : 0)
                 : "memory");
#else
    StoreShared(target, isPresent ? LoadSettled(source) : uint4{});
#endif
}

// After it, the warp sees all of its lanes' copies.
__device__ inline void AwaitCopies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncwarp();
}

// The bits of a row's float, by such a load, or 0 if the row is absent. Nothing waits for them yet.
__device__ inline unsigned SettledBitsAt(const Row& row, std::int64_t i) {
    unsigned bits = 0;
    if (row.data != nullptr && row.type == X_FLOAT) bits = LoadSettled(row.Address<int>(i));
    if (row.data != nullptr && row.type != X_FLOAT)
        asm volatile("ld.global.cg.u16 %0, [%1]; // settled"
                     : "=r"(bits)
                     : "l"(row.Address<std::uint16_t>(i)));
    return bits;
}

// FloatAt, by such a load.
__device__ inline float SettledFloatAt(const Row& row, std::int64_t i) {
    return math::WidenBits(row.type, SettledBitsAt(row, i));
}

// PackAt, by such a load, for packs of one item or four.
template <int kItems>
__device__ math::Pack<float, kItems> SettledPackAt(const Row& row, std::int64_t i) {
    if constexpr (kItems == 1) {
        return {SettledFloatAt(row, i)};
    } else {
        if (row.type == X_FLOAT)
            return math::BitCast<math::Pack<float, kItems>>(
                LoadSettled(reinterpret_cast<const uint4*>(row.Address<float>()) + i));
        const int* const words = reinterpret_cast<const int*>(row.Address<std::uint16_t>()) + 2 * i;
        const math::Pack<unsigned, 2> stored{static_cast<unsigned>(LoadSettled(words)),
                                             static_cast<unsigned>(LoadSettled(words + 1))};
        return row.type == X_FLOAT16 ? math::WidenPack<Float16, kItems>(stored)
                                     : math::WidenPack<BFloat16, kItems>(stored);
    }
}

}  // namespace kbest::core
