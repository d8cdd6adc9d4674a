// Passes over a tensor's elements through a host buffer of bounded size, whatever its device and strides.
#pragma once

#include <kbest/xtensor.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace kbest {

// Calls visit(bytes, offset) for consecutive runs of elements, from offset `beg` to the end.
template <class Visit>
void ForEachChunk(const XTensor& tensor, std::int64_t beg, const Visit& visit) {
    constexpr std::int64_t kChunkElements = 1 << 20;
    std::vector<std::byte> buffer;
    for (std::int64_t offset = beg; offset < tensor.unitNum; offset += kChunkElements) {
        buffer.resize(std::min(kChunkElements, tensor.unitNum - offset) * tensor.unitSize);
        visit(std::span(buffer), offset);
    }
}

// Calls consume(bytes, offset) with the elements.
template <class Consume>
void ReadChunks(const XTensor& tensor, std::int64_t beg, const Consume& consume) {
    ForEachChunk(tensor, beg, [&](std::span<std::byte> bytes, std::int64_t offset) {
        tensor.GetData(bytes.data(), std::ssize(bytes) / tensor.unitSize, offset);
        consume(std::span<const std::byte>(bytes), offset);
    });
}

// Sets each element to the ElementBytes that make(offset) returns, in row-major order.
template <class Make>
void Generate(XTensor& tensor, const Make& make) {
    ForEachChunk(tensor, 0, [&](std::span<std::byte> bytes, std::int64_t offset) {
        const std::int64_t count = std::ssize(bytes) / tensor.unitSize;
        for (std::int64_t i = 0; i < count; ++i) {
            std::copy_n(make(offset + i).data(), tensor.unitSize, &bytes[i * tensor.unitSize]);
        }
        tensor.SetData(bytes.data(), count, offset);
    });
}

}  // namespace kbest
