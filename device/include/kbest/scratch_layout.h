// Divides one piece of scratch into aligned arrays.
//
// Run the same code twice: with no memory to learn Bytes(), and then with that many. So the size cannot
// disagree with the use.
#pragma once

#include <kbest/xmem.h>

#include <cstddef>
#include <cstdint>

namespace kbest::detail {

class ScratchLayout {
public:
    explicit ScratchLayout(void* scratch = nullptr) : scratch_(static_cast<std::byte*>(scratch)) {}

    // The room that an array of this size takes.
    static constexpr std::size_t Aligned(std::size_t bytes, std::size_t alignment = kMemAlignment) {
        return (bytes + alignment - 1) / alignment * alignment;
    }

    // Adds an array, and returns its offset, for a plan that is made before the memory exists.
    std::size_t Add(std::size_t bytes, std::size_t alignment = kMemAlignment) {
        const std::size_t offset = bytes_;
        bytes_ += Aligned(bytes, alignment);
        return offset;
    }

    // Adds an array, and returns its address.
    template <class T>
    T* Take(std::int64_t count) {
        return reinterpret_cast<T*>(At(Add(static_cast<std::size_t>(count) * sizeof(T))));
    }

    // Where the next array would start.
    [[nodiscard]] void* Next() const { return At(bytes_); }
    [[nodiscard]] std::size_t Bytes() const { return bytes_; }

private:
    // With no memory, plans still get an address that is aligned and not null. It is never read or written.
    [[nodiscard]] std::byte* At(std::size_t offset) const {
        alignas(kMemAlignment) static std::byte placeholder;
        return scratch_ == nullptr ? &placeholder : scratch_ + offset;
    }

    std::byte* scratch_;
    std::size_t bytes_ = 0;
};

}  // namespace kbest::detail
