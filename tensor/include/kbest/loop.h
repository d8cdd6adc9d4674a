// A loop nest over three strided tensors, for operators that work position by position.
#pragma once

#include <kbest/host_device.h>
#include <kbest/shape.h>

#include <cstdint>

namespace kbest::detail {

// Strides or offsets in elements, one for each tensor.
struct Steps {
    std::int64_t first = 0;
    std::int64_t second = 0;
    std::int64_t output = 0;
    std::int64_t row = 0;  // numbers the positions for reports of bad data

    KBEST_HOST_DEVICE Steps operator*(std::int64_t count) const {
        return {first * count, second * count, output * count, row * count};
    }
    KBEST_HOST_DEVICE Steps operator+(const Steps& other) const {
        return {first + other.first, second + other.second, output + other.output, row + other.row};
    }
    bool operator==(const Steps&) const = default;
};

struct Loop {
    struct Axis {
        std::int64_t size = 1;
        Steps strides;

        bool operator==(const Axis&) const = default;
    };

    // Adds one of at most kMaxOrder axes, in any order. Its size is at least 1.
    void Add(std::int64_t size, const Steps& strides);
    // Joins the axes that all three tensors walk as one. Call it after the last Add.
    void Fuse();
    // Takes an axis out of the nest.
    Axis Remove(int i);

    // Whether the first input and the output, which start at these addresses, can both be walked in aligned
    // packs of `width` neighbours along the fastest axis.
    [[nodiscard]] bool CanPack(int width, int unitSize, const void* first, const void* output) const;
    // Makes each position one such pack.
    void Pack(int width);

    // Where a position in [0, count) lies.
    [[nodiscard]] KBEST_HOST_DEVICE Steps Locate(std::int64_t position) const {
        Steps at;
        // With a fixed bound, a kernel unrolls this and reads the axes straight from its parameters.
        for (int i = 0; i < kMaxOrder && i < order; ++i) {
            const std::int64_t rest = i + 1 < order ? position / axes[i].size : 0;
            at = at + axes[i].strides * (position - rest * axes[i].size);
            position = rest;
        }
        return at;
    }

    bool operator==(const Loop&) const = default;

    std::int64_t count = 1;
    int order = 0;
    Axis axes[kMaxOrder];  // the output's fastest first; those past `order` have size 1
};

}  // namespace kbest::detail
