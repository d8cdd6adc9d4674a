// A typed layout of a kernel's dynamic shared memory.
//
// The host adds the arrays once, launches with Bytes(), and passes the SharedArrays to the kernel as
// arguments. Both sides then read the same aligned offsets.
#pragma once

#include <kbest/host_device.h>

#include <cstddef>

namespace kbest {

// The alignment of the start of dynamic shared memory, and so the greatest that an array can have.
inline constexpr std::size_t kSharedAlignment = 16;

template <class T>
struct SharedArray {
    std::size_t offset = 0;  // in bytes
    std::size_t count = 0;

#ifdef __CUDACC__
    // The array in this block's shared memory. `As` is for an array that was added as bytes.
    template <class As = T>
    __device__ As* Data() const {
        extern __shared__ __align__(kSharedAlignment) unsigned char kbestDynamicShared[];
        return reinterpret_cast<As*>(kbestDynamicShared + offset);
    }
#endif
};

class SharedLayout {
public:
    template <class T>
    KBEST_HOST_DEVICE constexpr SharedArray<T> Add(std::size_t count) {
        static_assert(alignof(T) <= kSharedAlignment, "dynamic shared memory is aligned to 16 bytes");
        return Place<T>(count, alignof(T));
    }

    // Room for a type that is known only at run time, aligned for any.
    KBEST_HOST_DEVICE constexpr SharedArray<std::byte> AddBytes(std::size_t bytes) {
        return Place<std::byte>(bytes, kSharedAlignment);
    }

    [[nodiscard]] KBEST_HOST_DEVICE constexpr std::size_t Bytes() const { return bytes_; }

private:
    template <class T>
    KBEST_HOST_DEVICE constexpr SharedArray<T> Place(std::size_t count, std::size_t alignment) {
        const std::size_t offset = (bytes_ + alignment - 1) / alignment * alignment;
        bytes_ = offset + count * sizeof(T);
        return {offset, count};
    }

    std::size_t bytes_ = 0;
};

}  // namespace kbest
