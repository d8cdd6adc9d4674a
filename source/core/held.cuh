// For kernels whose time is that of the instructions after AwaitEarlierKernels.
//
// A lone warp takes about 5 cycles for an instruction, and up to 100 for each argument that it reads. So such
// a kernel works out its addresses, counts and constants before the wait, and holds them in registers.
#pragma once

#include <kbest/block/warp.cuh>
#include <kbest/launch.cuh>

#include <type_traits>

#include "core/math/convert.h"

namespace kbest::core {

// A value of 4 or 8 bytes as one number. An array of words would pass through local memory.
template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 8, unsigned long long, unsigned>;

// The value, worked out here and now. A whole warp calls it.
template <class T>
__device__ T Held(T value) {
    return __builtin_bit_cast(T, __shfl_sync(kFullWarp, __builtin_bit_cast(BitsOf<T>, value), LaneId()));
}

// The same for a value that all lanes share. The assembler sees through a shuffle of an argument, and would
// read the argument again where it is needed. So the lanes bring different numbers, of which the first is the
// value.
template <class T>
__device__ T HeldAlike(T value) {
    const auto lane = static_cast<BitsOf<T>>(LaneId() * 0x100000001ULL);
    return __builtin_bit_cast(T, __shfl_sync(kFullWarp, __builtin_bit_cast(BitsOf<T>, value) ^ lane, 0));
}

// AwaitEarlierKernels, after the work before it. The assembler would move the wait ahead of that work, but
// not past a loop. This one ends at once.
__device__ inline void AwaitWhenReady() {
#pragma unroll 1
    while (clock64() == 0) {
    }
    AwaitEarlierKernels();
}

// The compiler no longer knows in which memory a held pointer lies, so these loads and stores name it. They
// are instructions and not casts, on some of which nvcc 13.0 never ends.
template <class T>
using WordsOf = std::conditional_t<
    sizeof(T) == 16, uint4,
    std::conditional_t<sizeof(T) == 8, uint2, std::conditional_t<sizeof(T) == 4, unsigned, unsigned short>>>;

template <class T>
__device__ T LoadGlobal(const T* address) {
    return math::BitCast<T>(__ldca(reinterpret_cast<const WordsOf<T>*>(address)));
}

template <class T>
__device__ void StoreGlobal(T* address, const T& value) {
    __stwb(reinterpret_cast<WordsOf<T>*>(address), math::BitCast<WordsOf<T>>(value));
}

// An address in shared memory is a number.
__device__ inline unsigned SharedAddress(const void* shared) {
    return static_cast<unsigned>(__cvta_generic_to_shared(shared));
}

// For 4, 8 or 16 bytes.
template <class T>
__device__ T LoadShared(unsigned address) {
    WordsOf<T> v;
    if constexpr (sizeof(T) == 4) {
        asm volatile("ld.shared.u32 %0, [%1];" : "=r"(v) : "r"(address) : "memory");
    } else if constexpr (sizeof(T) == 8) {
        asm volatile("ld.shared.v2.u32 {%0, %1}, [%2];" : "=r"(v.x), "=r"(v.y) : "r"(address) : "memory");
    } else {
        asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                     : "r"(address)
                     : "memory");
    }
    return math::BitCast<T>(v);
}

template <class T>
__device__ void StoreShared(unsigned address, const T& value) {
    const auto v = math::BitCast<WordsOf<T>>(value);
    if constexpr (sizeof(T) == 4) {
        asm volatile("st.shared.u32 [%0], %1;" ::"r"(address), "r"(v) : "memory");
    } else if constexpr (sizeof(T) == 8) {
        asm volatile("st.shared.v2.u32 [%0], {%1, %2};" ::"r"(address), "r"(v.x), "r"(v.y) : "memory");
    } else {
        asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(v.x), "r"(v.y), "r"(v.z),
                     "r"(v.w)
                     : "memory");
    }
}

}  // namespace kbest::core
