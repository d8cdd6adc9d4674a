// Grid radix select, for any k, type and stride. Many blocks share a row, whose state lies in scratch. These
// kernels run on the level of group maxima, if there is one, and then on the input:
//   1. Start sets the row's first window.
//   2. Count adds the blocks' histograms, and the last block to finish narrows the window. The host enqueues
//      as many passes as the worst data needs, and those that a row does not need end at once.
//   3. Collect gathers the items that beat the window, and sets aside the few undecided ones inside it.
//   4. Decide ranks those for the places that are left.
// Sorted results then take segmented_sort.cu or bucket_sort.cu.
#include <kbest/dtype_traits.h>
#include <kbest/launch.cuh>

#include "select/cuda/block_selector.cuh"
#include "select/paths.h"
#include "topk/cuda/row_access.cuh"

namespace kbest::topk {
namespace {

using namespace select;
using Plan = GridRadixPlan;

#if __CUDA_ARCH__ == 750
constexpr int kCountBlocks = 1024 / Plan::kThreads;  // all that this card can hold
#else
constexpr int kCountBlocks = Plan::kCountBlocksPerMultiprocessor;
#endif

constexpr unsigned kBins = Plan::kThreads * kBinsPerThread;
static_assert(kBins - 2 >= 1U << Plan::kDigitBits);
static_assert(Plan::kCollectThreads >= kFewItems);

template <class T>
struct alignas(Plan::kRowStateBytes) RowState {
    Window<Key<T>> window;
    unsigned collected;
    unsigned undecided;
    unsigned finishedBlocks;
};

// The piece of one level of a row that a block works on, and that row's arrays in scratch.
template <class T>
struct BlockTask {
    static_assert(sizeof(RowState<T>) == Plan::kRowStateBytes);

    const Batch& batch;
    const Plan& plan;
    int level;
    unsigned rowNumber;
    unsigned piece;
    RowAccess<T> access;
    Row<T> row;
    unsigned k;

    __device__ BlockTask(const Batch& batchIn, const Plan& planIn, int levelIn, std::int64_t blocksPerRow)
        : batch(batchIn),
          plan(planIn),
          level(levelIn),
          rowNumber(blockIdx.x / static_cast<unsigned>(blocksPerRow)),
          piece(blockIdx.x % static_cast<unsigned>(blocksPerRow)),
          access(batch, rowNumber),
          row(access.Input()),
          k(ResultCount(batch, row)) {
        row = LevelOf(batch, plan.pyramid, rowNumber, row, level);
    }

    __device__ RowState<T>& State() const { return batch.Scratch<RowState<T>>(plan.statesOffset)[rowNumber]; }
    __device__ unsigned* Histogram() const {
        return batch.Scratch<unsigned>(plan.histogramsOffset) + std::size_t{rowNumber} * kBins;
    }
    __device__ ItemOf<T>* Items(int buffer) const {
        return batch.Scratch<ItemOf<T>>(plan.itemsOffset[buffer]) + rowNumber * batch.problem.K();
    }
    __device__ ItemOf<T>* Undecided() const {
        return batch.Scratch<ItemOf<T>>(plan.undecidedOffset) + std::size_t{rowNumber} * kFewItems;
    }

    __device__ BlockSelector<Key<T>> MakeSelector() const {
        return {plan.selector.state.Data<typename BlockSelector<Key<T>>::State>(),
                plan.selector.histogram.Data()};
    }

    __device__ bool NeedsNoPass(const Window<Key<T>>& window) const {
        return window.admitted <= k || BlockSelector<Key<T>>::IsNarrow(window);
    }

    // If not, the winners go to scratch, as the groups to read in the level below or as the sort's input.
    __device__ bool WritesResults() const { return level == 0 && !batch.problem.sorted; }

    __device__ RowSource<T> Source() const {
        if (level == plan.pyramid.levels) return RowSource<T>::Whole(row, batch.ranking);
        const int groupShift = plan.pyramid.maxima[0].groupShift;
        return RowSource<T>::Listed(row, batch.ranking, Items(1), min(k, row.Groups(groupShift)), groupShift);
    }

    __device__ RowSource<T> Piece(RowSource<T> source, unsigned slots) const {
        source.firstSlot = min(piece * slots, source.endSlot);
        source.endSlot = min(source.firstSlot + slots, source.endSlot);
        return source;
    }
};

template <class T>
__global__ void __launch_bounds__(Plan::kThreads)
    StartKernel(const __grid_constant__ Batch batch, const __grid_constant__ Plan plan, int level) {
    AwaitEarlierKernels();
    AdmitNextKernel();
    const BlockTask<T> task(batch, plan, level, 1);
    if (plan.levels[level].countBlocks > 1) {
        for (unsigned bin = threadIdx.x; bin < kBins; bin += blockDim.x) task.Histogram()[bin] = 0;
    }
    if (threadIdx.x != 0) return;
    RowState<T>& state = task.State();
    if (level == plan.pyramid.levels) {
        state = {Window<Key<T>>::Over(kGreatestKey<T>, 0, task.row.length), 0, 0, 0};
    } else {
        const int groupBits = GroupBits<T>(plan.pyramid.maxima[0].groupShift);
        state = {state.window.Below(kGreatestKey<T>, groupBits, task.row.head, task.row.length), 0, 0, 0};
    }
}

// Adds this block's histogram to the row's. Returns true in the last block to do so, which gets the sums.
template <class T>
__device__ bool JoinCounts(const BlockTask<T>& task, unsigned blocks) {
    unsigned* const mine = task.plan.selector.histogram.Data();
    unsigned* const sums = task.Histogram();
    for (unsigned bin = threadIdx.x; bin < kBins; bin += blockDim.x) {
        if (mine[bin] != 0) atomicAdd(&sums[bin], mine[bin]);
    }
    __threadfence();  // the counts must be visible before this block counts as finished
    __syncthreads();
    const bool isLast = threadIdx.x == 0 && atomicInc(&task.State().finishedBlocks, blocks - 1) == blocks - 1;
    if (__syncthreads_or(isLast) == 0) return false;
    CountPath(Path::GpuGridCountsJoined);
    __threadfence();
    for (unsigned bin = threadIdx.x; bin < kBins; bin += blockDim.x) mine[bin] = atomicExch(&sums[bin], 0U);
    __syncthreads();
    return true;
}

template <class T>
__global__ void __launch_bounds__(Plan::kThreads, kCountBlocks)
    CountKernel(const __grid_constant__ Batch batch, const __grid_constant__ Plan plan, int level) {
    AwaitEarlierKernels();
    AdmitNextKernel();
    const auto blocks = static_cast<unsigned>(plan.levels[level].countBlocks);
    const BlockTask<T> task(batch, plan, level, blocks);
    Window<Key<T>> window = task.State().window;
    if (task.NeedsNoPass(window)) return;

    const auto selector = task.MakeSelector();
    selector.Clear();
    __syncthreads();
    const RowSource<T> whole = task.Source();
    const RowSource<T> source = task.Piece(whole, CeilDiv(whole.endSlot, blocks * kWarpSize) * kWarpSize);

    do {
        selector.Count(source, window);
        if (blocks > 1 && !JoinCounts(task, blocks)) return;
        window = selector.Narrow(window, task.k, task.row.length);
        CountPath(Path::GpuGridCountedAgain, !task.NeedsNoPass(window));
    } while (blocks == 1 && !task.NeedsNoPass(window));
    if (threadIdx.x == 0) task.State().window = window;
}

// A block gathers its piece in shared memory first, so that it needs one global atomic and writes in order.
template <class T>
__global__ void __launch_bounds__(Plan::kCollectThreads)
    CollectKernel(const __grid_constant__ Batch batch, const __grid_constant__ Plan plan, int level) {
    constexpr unsigned kCapacity = Plan::kCollectBytes / sizeof(ItemOf<T>);
    AwaitEarlierKernels();
    AdmitNextKernel();
    const BlockTask<T> task(batch, plan, level, plan.levels[level].collectBlocks);
    const RowSource<T> source = task.Piece(task.Source(), kCapacity / Row<T>::kWidth);
    source.Prefetch();
    auto selector = task.MakeSelector();
    selector.ClearCount();
    __syncthreads();
    ItemOf<T>* const found = plan.buffer.Data<ItemOf<T>>();
    RowState<T>& state = task.State();
    typename BlockSelector<Key<T>>::SplitCounts counts{0, 0};
    if (state.window.admitted <= task.k) {
        counts.better =
            selector.Collect(source, state.window, found, kCapacity + RowSource<T>::kMostEndItems);
    } else {
        counts = selector.Split(source, state.window, found);
    }

    unsigned* const first = plan.selector.histogram.Data();  // this kernel counts nothing, so it is free
    if (threadIdx.x == 0) *first = counts.better > 0 ? atomicAdd(&state.collected, counts.better) : 0;
    if (threadIdx.x < counts.undecided)
        task.Undecided()[atomicAdd(&state.undecided, 1U)] = selector.Undecided()[threadIdx.x];
    __syncthreads();
    if (task.WritesResults()) {
        task.access.Output().WriteAll(found, counts.better, *first, *first + counts.better);
    } else {
        ItemOf<T>* const out = task.Items(level) + *first;
        for (unsigned i = threadIdx.x; i < counts.better; i += blockDim.x) out[i] = found[i];
    }
}

// Ranks a row's few undecided items for the places that are left, which is quicker than one more count pass.
template <class T>
__global__ void __launch_bounds__(Plan::kCollectThreads)
    DecideKernel(const __grid_constant__ Batch batch, const __grid_constant__ Plan plan, int level) {
    __shared__ ItemOf<T> undecided[kFewItems];
    AwaitEarlierKernels();
    AdmitNextKernel();
    const BlockTask<T> task(batch, plan, level, 1);
    const RowState<T> state = task.State();
    CountPath(Path::GpuGridUndecidedRanked, state.undecided > 0);
    if (threadIdx.x < state.undecided) undecided[threadIdx.x] = task.Undecided()[threadIdx.x];
    __syncthreads();
    const RowOutput<T> output = task.access.Output();
    RankByCounting(undecided, state.undecided, task.k - state.collected,
                   [&](unsigned rank, const ItemOf<T>& item) {
                       if (task.WritesResults()) {
                           output.Write(state.collected + rank, item);
                       } else {
                           task.Items(level)[state.collected + rank] = item;
                       }
                   });
    if (task.WritesResults()) output.WriteAll(nullptr, 0, task.k, static_cast<unsigned>(batch.problem.K()));
}

template <class T>
void LaunchLevel(const Batch& batch, const Plan& plan, int level, cudaStream_t stream) {
    const Plan::Level& shape = plan.levels[level];
    Launch<StartKernel<T>>("TopK: start of a radix select", {batch.rows, Plan::kThreads}, stream, batch, plan,
                           level);
    for (int pass = 0; pass < shape.countPasses; ++pass) {
        Launch<CountKernel<T>>("TopK: radix count",
                               {batch.rows * shape.countBlocks, Plan::kThreads, plan.buffer.offset}, stream,
                               batch, plan, level);
    }
    Launch<CollectKernel<T>>("TopK: radix collect",
                             {batch.rows * shape.collectBlocks, Plan::kCollectThreads, plan.sharedBytes},
                             stream, batch, plan, level);
    Launch<DecideKernel<T>>("TopK: end of a radix select", {batch.rows, Plan::kCollectThreads}, stream, batch,
                            plan, level);
}

}  // namespace

void LaunchBatch(const Batch& batch, const GridRadixPlan& plan, CUstream_st* stream) {
    LaunchPyramid(batch, plan.pyramid, stream);
    DispatchKeyType(batch.problem.input.type, [&]<class T>(std::type_identity<T>) {
        for (int level = plan.pyramid.levels; level >= 0; --level) LaunchLevel<T>(batch, plan, level, stream);
    });
    if (plan.buckets.count > 0) return LaunchBucketSort(batch, plan, stream);
    if (batch.problem.sorted) LaunchSegmentedSort(batch, plan, stream);
}

}  // namespace kbest::topk
