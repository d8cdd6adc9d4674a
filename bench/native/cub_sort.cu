// Top-k the plain way: CUB's radix sort of whole rows, then the first k of each.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_segmented_radix_sort.cuh>

#include "contender.h"

namespace kbest::bench {
namespace {

constexpr int kThreads = 256;

// Sizes fit in an int: see Prepare.
struct Shape {
    int rows;
    int n;
    int inner;
    int k;

    // Where item i of a row lies in an [outer, length, inner] tensor.
    __device__ int At(int row, int i, int length) const {
        return (row / inner * length + i) * inner + row % inner;
    }
};

// Lays the rows end to end, as keys that ascend while the floats descend. So f16 and bf16 share one sort.
template <class Bits>
__global__ void MakeKeys(Shape shape, const Bits* input, Bits* keys, int* positions, int* rowStarts) {
    const unsigned item = blockIdx.x * kThreads + threadIdx.x;
    const int row = item / shape.n;
    const int i = item % shape.n;
    if (i == 0 && row <= shape.rows) rowStarts[row] = item;
    if (row >= shape.rows) return;
    constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
    const Bits bits = input[shape.At(row, i, shape.n)];
    keys[item] = (bits & kSign) != 0 ? bits : bits ^ (kSign - 1);
    positions[item] = i;
}

template <class Bits>
__global__ void TakeFirst(Shape shape, const Bits* input, const int* positions, Bits* values, int* index) {
    const unsigned item = blockIdx.x * kThreads + threadIdx.x;
    const int row = item / shape.k;
    const int rank = item % shape.k;
    if (row >= shape.rows) return;
    const int position = positions[row * shape.n + rank];
    values[shape.At(row, rank, shape.k)] = input[shape.At(row, position, shape.n)];
    index[shape.At(row, rank, shape.k)] = position;
}

// Without scratch, only says how much it needs.
template <class Bits>
std::size_t SortAs(const Call& call) {
    const Shape shape = {static_cast<int>(call.outer * call.inner), static_cast<int>(call.n),
                         static_cast<int>(call.inner), static_cast<int>(call.k)};
    const int items = static_cast<int>(call.InputItems());
    ScratchCursor cursor(call.scratch);
    Bits* keys = cursor.Take<Bits>(items);
    Bits* sortedKeys = cursor.Take<Bits>(items);
    int* positions = cursor.Take<int>(items);
    int* sortedPositions = cursor.Take<int>(items);
    int* rowStarts = cursor.Take<int>(shape.rows + 1);
    void* rest = cursor.Take<std::byte>(0);
    std::size_t restBytes = rest == nullptr ? 0 : call.scratchBytes - cursor.Used();

    // The segmented sort gives a row one block, so a few long rows take the whole GPU in turn instead.
    const bool inTurn = shape.n / shape.rows >= 32768;
    const auto sort = [&](int start) {
        constexpr int kBits = 8 * sizeof(Bits);
        Check(inTurn ? cub::DeviceRadixSort::SortPairs(rest, restBytes, keys + start, sortedKeys + start,
                                                       positions + start, sortedPositions + start, shape.n, 0,
                                                       kBits, call.stream)
                     : cub::DeviceSegmentedRadixSort::SortPairs(rest, restBytes, keys, sortedKeys, positions,
                                                                sortedPositions, items, shape.rows, rowStarts,
                                                                rowStarts + 1, 0, kBits, call.stream));
    };
    if (call.scratch == nullptr) {
        sort(0);
        return cursor.Used() + restBytes;
    }

    const auto* input = static_cast<const Bits*>(call.input);
    MakeKeys<<<items / kThreads + 1, kThreads, 0, call.stream>>>(shape, input, keys, positions, rowStarts);
    for (int row = 0; row < (inTurn ? shape.rows : 1); ++row) sort(row * shape.n);
    TakeFirst<<<shape.rows * shape.k / kThreads + 1, kThreads, 0, call.stream>>>(
        shape, input, sortedPositions, static_cast<Bits*>(call.values), call.index);
    return call.scratchBytes;
}

std::size_t Sort(const Call& call) {
    return call.dataType == X_FLOAT ? SortAs<std::uint32_t>(call) : SortAs<std::uint16_t>(call);
}

}  // namespace

Plan Prepare(const Call& call) {
    RequireCommonFloats(call);
    Require(call.sorted, "always sorts");
    return {Sort(call)};
}

void Run(const Call& call) { Sort(call); }

}  // namespace kbest::bench
