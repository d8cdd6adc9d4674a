// Loads that a kernel may make before AwaitEarlierKernels, so that they overlap the kernel before it.
//
// They are right only for settled memory: all writes to it ended before any kernel that is still running
// began. They pass by L1, which nothing promises to refresh before the wait. Their PTX comment tells the
// check of early accesses that they are meant.
#pragma once

#include <cstdint>

#include "core/math/convert.h"
#include "core/table.h"

namespace kbest::core {

__device__ inline uint4 LoadSettled(const uint4* address) {
    uint4 v;
    asm volatile("ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4]; // settled"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(address));
    return v;
}

__device__ inline int LoadSettled(const int* address) {
    int value;
    asm volatile("ld.global.cg.s32 %0, [%1]; // settled" : "=r"(value) : "l"(address));
    return value;
}

// FloatAt, by such a load.
__device__ inline float SettledFloatAt(const Row& row, std::int64_t i) {
    if (row.type == X_FLOAT) return __int_as_float(LoadSettled(row.Address<int>(i)));
    std::uint16_t bits;
    asm volatile("ld.global.cg.u16 %0, [%1]; // settled" : "=h"(bits) : "l"(row.Address<std::uint16_t>(i)));
    return row.type == X_FLOAT16 ? math::Widen(Float16{bits}) : math::Widen(BFloat16{bits});
}

}  // namespace kbest::core
