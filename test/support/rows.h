// The host array that generators fill and references read.
#pragma once

#include <kbest/dtype_traits.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

namespace kbest::test {

// A contiguous [outer, n, inner] array of any dtype, seen as outer x inner rows of n bit patterns.
struct Rows {
    TENSOR_DATA_TYPE dataType;
    std::int64_t outer;
    std::int64_t n;
    std::int64_t inner;
    std::vector<std::byte> bytes;

    Rows(TENSOR_DATA_TYPE type, std::int64_t outerSize, std::int64_t length, std::int64_t innerSize)
        : dataType(type),
          outer(outerSize),
          n(length),
          inner(innerSize),
          bytes(outer * n * inner * UnitSize(type)) {}

    [[nodiscard]] std::int64_t Count() const { return outer * inner; }

    // The element offset of a row's first item. Its others follow `inner` apart.
    [[nodiscard]] std::int64_t Start(std::int64_t row) const { return row / inner * n * inner + row % inner; }

    [[nodiscard]] std::uint64_t Bits(std::int64_t offset) const {
        switch (UnitSize(dataType)) {
            case 1:
                return Load<std::uint8_t>(offset);
            case 2:
                return Load<std::uint16_t>(offset);
            case 4:
                return Load<std::uint32_t>(offset);
            default:
                return Load<std::uint64_t>(offset);
        }
    }

    // Keeps the low bits that fit.
    void SetBits(std::int64_t offset, std::uint64_t bits) {
        switch (UnitSize(dataType)) {
            case 1:
                return Store(offset, static_cast<std::uint8_t>(bits));
            case 2:
                return Store(offset, static_cast<std::uint16_t>(bits));
            case 4:
                return Store(offset, static_cast<std::uint32_t>(bits));
            default:
                return Store(offset, bits);
        }
    }

private:
    template <class Word>
    [[nodiscard]] Word Load(std::int64_t offset) const {
        Word word;
        std::memcpy(&word, bytes.data() + offset * sizeof word, sizeof word);
        return word;
    }
    template <class Word>
    void Store(std::int64_t offset, Word word) {
        std::memcpy(bytes.data() + offset * sizeof word, &word, sizeof word);
    }
};

}  // namespace kbest::test
