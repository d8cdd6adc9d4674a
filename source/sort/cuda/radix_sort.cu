// Long rows: CUB's device-wide radix sort of a whole batch, by key and then by row. It is stable, so each row
// ends up together and in order.
//
// Every sort is of 32-bit keys with 32-bit values, so CUB is compiled once: the sort by row swaps the roles
// of keys and tags, and an 8-byte type is sorted by its low word and then by its high one.
#include <kbest/dtype_traits.h>
#include <kbest/launch.cuh>

#include <algorithm>
#include <bit>
#include <cub/device/device_radix_sort.cuh>

#include "select/cuda/sizes.h"
#include "select/row_keys.h"
#include "sort/cuda/kernels.h"

namespace kbest::sort {
namespace {

using select::Bits;

constexpr int kThreads = 256;
constexpr int kItemsPerThread = 4;

// An item of a batch, or a slot of its result.
struct Place {
    unsigned row;
    unsigned index;
};

struct Batch {
    Problem problem;
    std::int64_t firstRow;
    unsigned rows;
    unsigned length;
    int indexBits;
    bool isAcross;

    __host__ __device__ unsigned Count() const { return rows * length; }

    // Numbers the places so that neighbours are near in the tensors. A row's places keep their order.
    __device__ Place PlaceAt(unsigned number) const {
        return isAcross ? Place{number % rows, number / rows} : Place{number / length, number % length};
    }
    __device__ unsigned TagOf(Place place) const { return place.row << indexBits | place.index; }
    __device__ Place FromTag(unsigned tag) const { return {tag >> indexBits, tag & ((1U << indexBits) - 1)}; }
    __device__ Row Input(Place place) const { return problem.input[firstRow + place.row]; }

    // CUB puts the least key first, which is the best one of the opposite order.
    __device__ bool KeysAreOfLargest() const { return !problem.descending; }
    __device__ select::Ranking Ranking() const {
        return select::Ranking::Of(problem.input.type, KeysAreOfLargest());
    }
};

// Calls store(number, load(number)) for this thread's numbers, with all the loads in flight at once.
template <class Load, class Store>
__device__ void ForOwnNumbers(const Batch& batch, Load load, Store store) {
    AwaitEarlierKernels();
    const unsigned first = blockIdx.x * (kThreads * kItemsPerThread) + threadIdx.x;
    decltype(load(0U)) loaded[kItemsPerThread];
#pragma unroll
    for (int i = 0; i < kItemsPerThread; ++i) loaded[i] = load(min(first + i * kThreads, batch.Count() - 1));
#pragma unroll
    for (int i = 0; i < kItemsPerThread; ++i) {
        if (first + i * kThreads < batch.Count()) store(first + i * kThreads, loaded[i]);
    }
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    PackKernel(const __grid_constant__ Batch batch, unsigned* keys, unsigned* tags) {
    const auto load = [&](unsigned number) {
        const Place place = batch.PlaceAt(number);
        return batch.Input(place).At<Bits<T>>(place.index);
    };
    ForOwnNumbers(batch, load, [&](unsigned number, Bits<T> bits) {
        keys[number] = static_cast<unsigned>(select::ToKey<T>(bits, batch.Ranking()));
        tags[number] = batch.TagOf(batch.PlaceAt(number));
    });
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    HighWordKernel(const __grid_constant__ Batch batch, unsigned* keys, const unsigned* tags) {
    const auto load = [&](unsigned number) {
        const Place place = batch.FromTag(tags[number]);
        return batch.Input(place).At<Bits<T>>(place.index);
    };
    ForOwnNumbers(batch, load, [&](unsigned number, Bits<T> bits) {
        keys[number] = static_cast<unsigned>(select::ToKey<T>(bits, batch.Ranking()) >> 32);
    });
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    UnpackKernel(const __grid_constant__ Batch batch, const unsigned* keys, const unsigned* tags) {
    const auto load = [&](unsigned number) {
        const Place slot = batch.PlaceAt(number);
        const unsigned at = slot.row * batch.length + slot.index;
        return make_uint2(keys[at], tags[at]);
    };
    ForOwnNumbers(batch, load, [&](unsigned number, uint2 pair) {
        const Place slot = batch.PlaceAt(number);
        const unsigned index = batch.FromTag(pair.y).index;
        const Row input = batch.Input(slot);
        const std::int64_t row = batch.firstRow + slot.row;
        batch.problem.values[row].At<Bits<T>>(slot.index) =
            sizeof(T) == 8
                ? input.At<Bits<T>>(index)
                : select::BitsAt<T>(input, index, static_cast<Bits<T>>(pair.x), batch.KeysAreOfLargest());
        if (batch.problem.index.IsPresent()) batch.problem.index[row].SetIndex(slot.index, index);
    });
}

template <class T>
void SortBatch(const Batch& batch, const RadixPlan& plan, std::byte* scratch, cudaStream_t stream) {
    using Words = cub::DoubleBuffer<unsigned>;
    const auto array = [&](int i) { return reinterpret_cast<unsigned*>(scratch + i * plan.arrayBytes); };
    Words keys(array(0), array(1));
    Words tags(array(2), array(3));
    const auto sortBy = [&](Words& words, Words& carried, int firstBit, int bits) {
        std::size_t bytes = plan.cubBytes;
        CheckCuda(cub::DeviceRadixSort::SortPairs(array(4), bytes, words, carried, batch.Count(), firstBit,
                                                  firstBit + bits, stream),
                  "Sort: radix sort");
    };
    const LaunchShape shape{select::CeilDiv<std::int64_t>(batch.Count(), kThreads * kItemsPerThread),
                            kThreads};

    Launch<PackKernel<T>>("Sort: making keys", shape, stream, batch, keys.Current(), tags.Current());
    sortBy(keys, tags, 0, std::min<int>(8 * sizeof(T), 32));
    if constexpr (sizeof(T) == 8) {
        Launch<HighWordKernel<T>>("Sort: making keys", shape, stream, batch, keys.Current(), tags.Current());
        sortBy(keys, tags, 0, 32);
    }
    if (batch.rows > 1) sortBy(tags, keys, batch.indexBits, static_cast<int>(std::bit_width(batch.rows - 1)));
    Launch<UnpackKernel<T>>("Sort: writing the result", shape, stream, batch, keys.Current(), tags.Current());
}

void SortBatches(const Problem& problem, const RadixPlan& plan, void* scratch, cudaStream_t stream) {
    // CUB returns the thread's last error as its own, even one that the caller met earlier and dealt with.
    cudaGetLastError();
    const std::int64_t rows = problem.input.RowCount();
    for (std::int64_t first = 0; first < rows; first += plan.batchRows) {
        const Batch batch{problem,
                          first,
                          static_cast<unsigned>(std::min(plan.batchRows, rows - first)),
                          static_cast<unsigned>(problem.input.length),
                          plan.indexBits,
                          plan.isAcross};
        select::DispatchKeyType(problem.input.type, [&]<class T>(std::type_identity<T>) {
            SortBatch<T>(batch, plan, static_cast<std::byte*>(scratch), stream);
        });
    }
}

}  // namespace

// CUB starts its own kernels, and only then tells which buffer has the result. So a recording repeats it all.
void LaunchRadixSort(const Problem& problem, const RadixPlan& plan, void* scratch, CUstream_st* stream) {
    detail::EnqueueOrRecord(stream, [=] { SortBatches(problem, plan, scratch, stream); });
}

}  // namespace kbest::sort
