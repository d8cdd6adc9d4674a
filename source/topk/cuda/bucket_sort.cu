// A sample sort of the winners that the grid radix select leaves in scratch, for a very large k and keys of
// up to 32 bits. Unlike the merge sort, it takes the same three launches for any k:
//   1. A block for each row sorts a sample, and takes the splitters between the buckets from it.
//   2. A block for each tile reorders the tile's items by bucket.
//   3. A block for each bucket gathers it from all tiles, sorts it, and writes the results.
#include <kbest/dtype_traits.h>
#include <kbest/launch.cuh>

#include "select/cuda/block_selector.cuh"
#include "topk/cuda/row_access.cuh"

namespace kbest::topk {
namespace {

using namespace select;
using Entry = Item<unsigned>;

// One row's arrays in scratch.
struct BucketRow {
    const Batch& batch;
    const GridRadixPlan& plan;
    unsigned number;
    // The row's type does not matter for its length.
    unsigned count = ResultCount(batch, RowAccess<std::int8_t>(batch, number).Input());

    __device__ Entry* Items(std::size_t offset) const {
        return batch.Scratch<Entry>(offset) + number * batch.problem.K();
    }
    __device__ Entry* Splitters() const {
        return batch.Scratch<Entry>(plan.buckets.splittersOffset) + std::size_t{number} * plan.buckets.count;
    }
    __device__ std::uint16_t* Starts(unsigned tile) const {
        return batch.Scratch<std::uint16_t>(plan.buckets.startsOffset) +
               (std::size_t{number} * plan.buckets.tiles + tile) * (plan.buckets.count + 1);
    }
};

// The range of the items that a thread has seen.
struct ItemRange {
    unsigned bestKey = 0;
    unsigned worstKey = ~0U;
    unsigned lastIndex = 0;

    __device__ void Include(const Entry& item) {
        bestKey = max(bestKey, item.key);
        worstKey = min(worstKey, item.key);
        lastIndex = max(lastIndex, item.Index());
    }

    // The window over all threads' items. It is a block barrier.
    __device__ Window<unsigned> Join(unsigned* storage) const {
        return {BlockReduce(bestKey, MaxOp{}, storage), BlockReduce(worstKey, MinOp{}, storage), 0,
                BlockReduce(lastIndex, MaxOp{}, storage)};
    }
};

// Splitter b is the worst item of bucket b. The last splitter is the empty item, which every item beats.
__global__ void __launch_bounds__(BucketPlan::kThreads)
    SplittersKernel(const __grid_constant__ Batch batch, const __grid_constant__ GridRadixPlan plan) {
    constexpr unsigned kEach = BucketPlan::kSamplesPerBucket;
    auto* const state = plan.buckets.selector.state.Data<BlockSelector<unsigned>::State>();
    const BlockSelector<unsigned> selector(state, plan.buckets.selector.histogram.Data());
    selector.Clear();
    AwaitEarlierKernels();
    AdmitNextKernel();
    const BucketRow row{batch, plan, blockIdx.x};
    const unsigned count = plan.buckets.count * kEach;
    const unsigned spacing = row.count / count;
    if (spacing == 0) {
        for (unsigned bucket = threadIdx.x; bucket < plan.buckets.count; bucket += blockDim.x)
            row.Splitters()[bucket] = {};
        return;
    }

    Entry* const samples = plan.buckets.list.Data<Entry>();
    ItemRange range;
#pragma unroll 8
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x) {
        const auto first = static_cast<unsigned>(std::uint64_t{i} * row.count / count);
        samples[i] = row.Items(plan.itemsOffset[0])[first + __umulhi(i * 0x9E3779B9U, spacing)];
        range.Include(samples[i]);
    }
    const Window<unsigned> window = range.Join(state->keys);
    selector.Order(
        {samples, count, samples + count}, count, true, [&] { return window; }, window.lastIndex + 1,
        [&](unsigned rank, const Entry& item) {
            if (rank % kEach == kEach - 1) row.Splitters()[rank / kEach] = rank + 1 < count ? item : Entry{};
        });
}

struct TileStorage {
    Entry items[BucketPlan::kTileItems];
    Entry splitters[BucketPlan::kMostBuckets];
    unsigned starts[3 * BucketPlan::kThreads];
    unsigned scan[BlockExclusiveScanStorage(BucketPlan::kThreads)];
};
static_assert(3 * BucketPlan::kThreads > BucketPlan::kMostBuckets);

// Reorders a tile in place, and records where each bucket starts in it.
__global__ void __launch_bounds__(BucketPlan::kThreads, 2)
    ScatterTileKernel(const __grid_constant__ Batch batch, const __grid_constant__ GridRadixPlan plan) {
    constexpr int kEach = BucketPlan::kTileItems / BucketPlan::kThreads;
    TileStorage& shared = *SharedArray<TileStorage>{}.Data();
    for (unsigned i = threadIdx.x; i < 3 * BucketPlan::kThreads; i += blockDim.x) shared.starts[i] = 0;
    AwaitEarlierKernels();
    AdmitNextKernel();
    const unsigned buckets = plan.buckets.count;
    const BucketRow row{batch, plan, blockIdx.x / plan.buckets.tiles};
    const unsigned tile = blockIdx.x % plan.buckets.tiles;
    const unsigned first = min(tile * BucketPlan::kTileItems, row.count);
    const unsigned count = min(row.count - first, BucketPlan::kTileItems);
    Entry* const items = row.Items(plan.itemsOffset[0]) + first;
    Entry own[kEach] = {};
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
        if (i * BucketPlan::kThreads + threadIdx.x < count)
            own[i] = items[i * BucketPlan::kThreads + threadIdx.x];
    }
    for (unsigned bucket = threadIdx.x; bucket < buckets; bucket += blockDim.x)
        shared.splitters[bucket] = row.Splitters()[bucket];
    __syncthreads();

    // An item's bucket is the number of splitters that beat it. `places` holds that in its low 16 bits, and
    // the item's position within the bucket above them.
    unsigned places[kEach] = {};
#pragma unroll 1
    for (unsigned step = buckets / 2; step > 0; step /= 2) {
#pragma unroll
        for (int i = 0; i < kEach; ++i)
            places[i] += shared.splitters[places[i] + step - 1].Beats(own[i]) ? step : 0;
    }
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
        if (!own[i].IsEmpty()) places[i] |= atomicAdd(&shared.starts[places[i]], 1U) << 16;
    }
    __syncthreads();
    BlockScan<unsigned, 3>::InPlace(shared.starts, ScanKind::Exclusive, SumOp{}, 0, 0, shared.scan);

#pragma unroll
    for (int i = 0; i < kEach; ++i) {
        if (!own[i].IsEmpty()) shared.items[shared.starts[places[i] & 0xFFFF] + (places[i] >> 16)] = own[i];
    }
    for (unsigned bucket = threadIdx.x; bucket <= buckets; bucket += blockDim.x)
        row.Starts(tile)[bucket] = shared.starts[bucket];
    __syncthreads();
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x) items[i] = shared.items[i];
}

// A run is a bucket's items in one tile. It starts at `place` within the bucket, and at `source` in the row.
struct BucketRun {
    unsigned place;
    unsigned source;
};

struct Bucket {
    unsigned firstRank;
    unsigned count;
};

__device__ Bucket ListRuns(const BucketRow& row, unsigned bucket, BucketRun* runs, unsigned* storage) {
    unsigned before = 0;
    unsigned count = 0;
    for (unsigned tile = threadIdx.x; tile - threadIdx.x < row.plan.buckets.tiles; tile += blockDim.x) {
        const bool exists = tile < row.plan.buckets.tiles;
        const unsigned start = exists ? row.Starts(tile)[bucket] : 0;
        const unsigned end = exists ? row.Starts(tile)[bucket + 1] : 0;
        const ScanResult<unsigned> scan = BlockExclusiveScan(end - start, SumOp{}, 0U, storage);
        if (exists) runs[tile] = {count + scan.before, tile * BucketPlan::kTileItems + start};
        before += start;
        count += scan.total;
    }
    return {BlockReduce(before, SumOp{}, storage), count};
}

// Copies a bucket's runs together. Each item bisects for its run, since runs can have any length.
__device__ ItemRange GatherRuns(const BucketRow& row, const BucketRun* runs, unsigned count,
                                Entry* gathered) {
    constexpr int kLoads = 4;
    const unsigned tiles = row.plan.buckets.tiles;
    ItemRange range;
#pragma unroll 1
    for (unsigned first = threadIdx.x; first < count; first += kLoads * blockDim.x) {
        const auto placeOf = [&](int i) { return min(first + i * blockDim.x, count - 1); };
        unsigned found[kLoads] = {};
#pragma unroll 1
        for (unsigned step = 1U << BitLength(tiles - 1) >> 1; step > 0; step /= 2) {
#pragma unroll
            for (int i = 0; i < kLoads; ++i) {
                const unsigned probe = min(found[i] + step, tiles - 1);
                found[i] = runs[probe].place <= placeOf(i) ? probe : found[i];
            }
        }
        Entry loaded[kLoads];
#pragma unroll
        for (int i = 0; i < kLoads; ++i)
            loaded[i] =
                row.Items(row.plan.itemsOffset[0])[runs[found[i]].source + placeOf(i) - runs[found[i]].place];
#pragma unroll
        for (int i = 0; i < kLoads; ++i) {
            if (first + i * blockDim.x < count) gathered[first + i * blockDim.x] = loaded[i];
            range.Include(loaded[i]);
        }
    }
    return range;
}

// A bucket that exceeds shared memory is merge-sorted in scratch, which is slow but rare.
template <class T>
__global__ void __launch_bounds__(BucketPlan::kThreads, 2)
    BucketKernel(const __grid_constant__ Batch batch, const __grid_constant__ GridRadixPlan plan) {
    auto* const state = plan.buckets.selector.state.Data<BlockSelector<unsigned>::State>();
    const BlockSelector<unsigned> selector(state, plan.buckets.selector.histogram.Data());
    selector.Clear();
    AwaitEarlierKernels();
    AdmitNextKernel();
    const BucketRow row{batch, plan, blockIdx.x / plan.buckets.count};
    const RowOutput<T> output = RowAccess<T>(batch, row.number).Output();
    const unsigned number = blockIdx.x % plan.buckets.count;
    if (number == 0) output.WriteAll(nullptr, 0, row.count, static_cast<unsigned>(batch.problem.K()));

    BucketRun* const runs = plan.buckets.list.Data<BucketRun>();
    const Bucket bucket = ListRuns(row, number, runs, state->counts);
    if (bucket.count == 0) return;
    Entry* const items = row.Items(plan.itemsOffset[1]) + bucket.firstRank;
    const Window<unsigned> window = GatherRuns(row, runs, bucket.count, items).Join(state->keys);

    const auto write = [&](unsigned rank, const Entry& item) { output.Write(bucket.firstRank + rank, item); };
    const BlockSelector<unsigned>::Unordered list{items, bucket.count, plan.buckets.list.Data<Entry>()};
    if (bucket.count <= plan.buckets.capacity) {
        selector.Order(
            list, bucket.count, true, [&] { return window; }, window.lastIndex + 1, write);
    } else {
        const Entry* const sorted =
            BlockSort(items, row.Items(plan.buckets.spareOffset) + bucket.firstRank, bucket.count);
        output.WriteAll(sorted, bucket.count, bucket.firstRank, bucket.firstRank + bucket.count);
    }
}

}  // namespace

void LaunchBucketSort(const Batch& batch, const GridRadixPlan& plan, CUstream_st* stream) {
    const BucketPlan& buckets = plan.buckets;
    const auto shapeOf = [&](std::int64_t blocksPerRow, std::size_t items) {
        return LaunchShape{batch.rows * blocksPerRow, BucketPlan::kThreads,
                           buckets.list.offset + items * sizeof(Entry)};
    };
    Launch<SplittersKernel>("TopK: splitters", shapeOf(1, 2 * buckets.count * BucketPlan::kSamplesPerBucket),
                            stream, batch, plan);
    Launch<ScatterTileKernel>("TopK: scattering into buckets",
                              {batch.rows * buckets.tiles, BucketPlan::kThreads, sizeof(TileStorage)}, stream,
                              batch, plan);
    using Types = TypeSet<float, Float16, BFloat16, std::int8_t, std::int16_t, std::int32_t>;
    DispatchDataType<Types>(KeyTypeOf(batch.problem.input.type), [&]<class T>(std::type_identity<T>) {
        Launch<BucketKernel<T>>("TopK: sorting buckets", shapeOf(buckets.count, buckets.capacity), stream,
                                batch, plan);
    });
}

}  // namespace kbest::topk
