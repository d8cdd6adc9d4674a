// The sizes of a tensor's axes, as a checked value that never allocates.
#pragma once

#include <kbest/export.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace KBEST_EXPORT kbest {

// The most axes that a tensor can have.
inline constexpr int kMaxOrder = 8;
// The most elements that a tensor can have or span. It keeps sums of byte offsets within 64 bits.
inline constexpr std::int64_t kMaxElements = std::int64_t{1} << 57;

// A parameter that takes a pointer to `int` or to 64-bit sizes alike.
class SizeArray {
public:
    // NOLINTBEGIN(google-explicit-constructor): callers pass plain pointers.
    SizeArray(const int* sizes) : sizes_(sizes), read_(Read<int>) {}
    template <std::signed_integral T>
    SizeArray(const T* sizes) : sizes_(sizes), read_(Read<T>) {}
    // NOLINTEND(google-explicit-constructor)

    bool IsNull() const { return sizes_ == nullptr; }
    std::int64_t operator[](int i) const { return read_(sizes_, i); }

private:
    template <class T>
    static std::int64_t Read(const void* sizes, int i) {
        return static_cast<const T*>(sizes)[i];
    }

    const void* sizes_;
    std::int64_t (*read_)(const void*, int);
};

// Up to kMaxOrder sizes. A negative size, more axes, or a product above kMaxElements throws InvalidArgument.
class Shape {
public:
    Shape() = default;                                            // a scalar
    Shape(int order, SizeArray sizes, const char* op = "Shape");  // `op` is for messages
    Shape(std::initializer_list<std::int64_t> sizes) : Shape(static_cast<int>(sizes.size()), sizes.begin()) {}

    // From a std::vector, std::array or std::span of `int` or of 64-bit sizes.
    template <class Sizes>
    requires requires(const Sizes& sizes) { SizeArray(sizes.data()); }
    Shape(const Sizes& sizes)  // NOLINT(google-explicit-constructor)
        : Shape(static_cast<int>(sizes.size()), sizes.data()) {}

    int Order() const { return order_; }
    std::int64_t ElementCount() const { return elementCount_; }
    std::span<const std::int64_t> Sizes() const { return {sizes_, static_cast<std::size_t>(order_)}; }
    std::int64_t operator[](int dim) const { return sizes_[dim]; }

    // This shape with another size at `dim`, which may be negative.
    Shape With(int dim, std::int64_t size) const;

    // "[4, 8]", or "[]" for a scalar.
    std::string ToString() const;

    bool operator==(const Shape&) const = default;

private:
    int order_ = 0;
    std::int64_t sizes_[kMaxOrder] = {};
    std::int64_t elementCount_ = 1;
};

// The axis in [0, order) that `dim` names. Outside [-order, order) it throws InvalidArgument in `op`'s name.
int NormalizeDim(const char* op, int dim, const Shape& shape);

}  // namespace kbest
