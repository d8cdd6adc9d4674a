// A warp's product on tensor cores: sums[16 x 8] += a[16 x 16] x b[16 x 8], for 16-bit floats.
//
// Lane 4g + t holds pairs of neighbouring items. Along the inner axis, those are pairs t and t + 4:
//   a     {row g, pair t}, {row g + 8, pair t}, {row g, pair t + 4}, {row g + 8, pair t + 4}
//   b     {column g, pair t}, {column g, pair t + 4}
//   sums  columns 2t and 2t + 1 of row g, and then of row g + 8
// Any order of the inner axis that both operands share gives the same sums. So a kernel can feed each lane's
// 16 bytes of memory to two products as they are, with no trip through shared memory.
#pragma once

#include <kbest/dtype.h>

#include <type_traits>

namespace kbest::math {

// The lanes that share a value of g.
inline constexpr int kRowLanes = 4;

// Code for sm_75 has only float16. Its products of bfloat16 do nothing, and must not be planned.
template <class T>
__device__ void Mma(float (&sums)[4], const uint4& a, unsigned b0, unsigned b1) {
#define KBEST_SUMS "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
#if __CUDA_ARCH__ >= 800
#define KBEST_MMA(type)                                                        \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
        ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : KBEST_SUMS                                                           \
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1))
    if constexpr (std::is_same_v<T, Float16>) {
        KBEST_MMA("f16");
    } else {
        KBEST_MMA("bf16");
    }
#else
#define KBEST_MMA(a0, a1, b)                                                                               \
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, " \
        "%3};"                                                                                             \
        : KBEST_SUMS                                                                                       \
        : "r"(a0), "r"(a1), "r"(b))
    if constexpr (std::is_same_v<T, Float16>) {
        KBEST_MMA(a.x, a.y, b0);
        KBEST_MMA(a.z, a.w, b1);
    }
#endif
#undef KBEST_MMA
#undef KBEST_SUMS
}

// Loads four matrices of 8 x 8 items, each transposed, from shared memory. Lane 8m + r brings the address of
// matrix m's row r. With rows along the inner axis, matrices 0 and 1 are one operand `b`, and 2 and 3
// another.
__device__ inline uint4 LoadTransposed(unsigned address) {
    uint4 v;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "r"(address)
                 : "memory");
    return v;
}

// For code of this compute capability, such as 80.
KBEST_HOST_DEVICE constexpr bool HasMma(TENSOR_DATA_TYPE type, int capability) {
    return type == X_FLOAT16 || (type == X_BFLOAT16 && capability >= 80);
}

}  // namespace kbest::math
