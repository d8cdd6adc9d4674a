// A radix select in which many blocks share a row, for a k whose candidates exceed shared memory.
//
// The host enqueues as many count passes as the worst data needs. Those that a row does not need end at once.
#include <kbest/dtype_traits.h>
#include <kbest/launch.cuh>

#include "select/cuda/block_selector.cuh"
#include "select/paths.h"
#include "topk/cuda/row_access.cuh"

namespace kbest::topk {
namespace {

using namespace select;
using Plan = SegmentedSortPlan;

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

// One block's share of one level of a row.
template <class T>
struct Share {
    using Selector = BlockSelector<Key<T>>;
    static_assert(sizeof(RowState<T>) == Plan::kRowStateBytes);

    const Batch& batch;
    const Plan& plan;
    int level;
    unsigned rowNumber;
    unsigned piece;
    RowAccess<T> access;
    Row<T> row;
    unsigned k;

    __device__ Share(const Batch& batchIn, const Plan& planIn, int levelIn, std::int64_t blocksPerRow)
        : batch(batchIn),
          plan(planIn),
          level(levelIn),
          rowNumber(blockIdx.x / static_cast<unsigned>(blocksPerRow)),
          piece(blockIdx.x % static_cast<unsigned>(blocksPerRow)),
          access(batch, rowNumber),
          row(access.Input()),
          k(Winners(batch, row)) {
        row = LevelOf(batch, plan.pyramid, rowNumber, row, level);
    }

    __device__ RowState<T>& State() const {
        return reinterpret_cast<RowState<T>*>(batch.scratch + plan.statesOffset)[rowNumber];
    }
    __device__ unsigned* Histogram() const {
        return reinterpret_cast<unsigned*>(batch.scratch + plan.histogramsOffset) +
               std::size_t{rowNumber} * kBins;
    }
    __device__ ItemOf<T>* Items(int buffer) const {
        return reinterpret_cast<ItemOf<T>*>(batch.scratch + plan.itemsOffset[buffer]) +
               rowNumber * batch.problem.K();
    }
    __device__ Selector MakeSelector() const {
        return {plan.state.Data<typename Selector::State>(), plan.histogram.Data()};
    }

    __device__ ItemOf<T>* Undecided() const {
        return reinterpret_cast<ItemOf<T>*>(batch.scratch + plan.undecidedOffset) +
               std::size_t{rowNumber} * kFewItems;
    }

    __device__ bool NeedsNoPass(const Window<Key<T>>& window) const {
        return window.admitted <= k || Selector::IsNarrow(window);
    }

    // Winners are the groups for the level below, the sort's input, or the results.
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
    const Share<T> share(batch, plan, level, 1);
    if (plan.levels[level].countBlocks > 1) {
        for (unsigned bin = threadIdx.x; bin < kBins; bin += blockDim.x) share.Histogram()[bin] = 0;
    }
    if (threadIdx.x != 0) return;
    RowState<T>& state = share.State();
    if (level == plan.pyramid.levels) {
        state = {Window<Key<T>>::Over(kGreatestKey<T>, 0, share.row.length), 0, 0, 0};
    } else {
        const int groupBits = GroupBits<T>(plan.pyramid.maxima[0].groupShift);
        state = {state.window.Below(kGreatestKey<T>, groupBits, share.row.head, share.row.length), 0, 0, 0};
    }
}

// Adds this block's counts to the row's. The last block to do so gets the sums, and true.
template <class T>
__device__ bool JoinCounts(const Share<T>& share, unsigned blocks) {
    unsigned* const mine = share.plan.histogram.Data();
    unsigned* const sums = share.Histogram();
    for (unsigned bin = threadIdx.x; bin < kBins; bin += blockDim.x) {
        if (mine[bin] != 0) atomicAdd(&sums[bin], mine[bin]);
    }
    __threadfence();  // the counts must land before the ticket does
    __syncthreads();
    const bool isLast =
        threadIdx.x == 0 && atomicInc(&share.State().finishedBlocks, blocks - 1) == blocks - 1;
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
    const Share<T> share(batch, plan, level, blocks);
    Window<Key<T>> window = share.State().window;
    if (share.NeedsNoPass(window)) return;

    const auto selector = share.MakeSelector();
    selector.Clear();
    __syncthreads();
    const RowSource<T> whole = share.Source();
    const RowSource<T> source = share.Piece(whole, CeilDiv(whole.endSlot, blocks * kWarpSize) * kWarpSize);

    do {
        selector.Count(source, window);
        if (blocks > 1 && !JoinCounts(share, blocks)) return;
        window = selector.Narrow(window, share.k, share.row.length);
        CountPath(Path::GpuGridCountedAgain, !share.NeedsNoPass(window));
    } while (blocks == 1 && !share.NeedsNoPass(window));
    if (threadIdx.x == 0) share.State().window = window;
}

// A block gathers its piece in shared memory first, so that it needs one global atomic and writes in order.
template <class T>
__global__ void __launch_bounds__(Plan::kCollectThreads)
    CollectKernel(const __grid_constant__ Batch batch, const __grid_constant__ Plan plan, int level) {
    constexpr unsigned kCapacity = Plan::kCollectBytes / sizeof(ItemOf<T>);
    AwaitEarlierKernels();
    AdmitNextKernel();
    const Share<T> share(batch, plan, level, plan.levels[level].collectBlocks);
    const RowSource<T> source = share.Piece(share.Source(), kCapacity / Row<T>::kWidth);
    source.Prefetch();
    auto selector = share.MakeSelector();
    selector.ClearCount();
    __syncthreads();
    ItemOf<T>* const found = plan.buffer.Data<ItemOf<T>>();
    RowState<T>& state = share.State();
    typename Share<T>::Selector::SplitCounts counts{0, 0};
    if (state.window.admitted <= share.k) {
        counts.better =
            selector.Collect(source, state.window, found, kCapacity + RowSource<T>::kMostEndItems);
    } else {
        counts = selector.Split(source, state.window, found);
    }

    unsigned* const first = plan.histogram.Data();  // idle here
    if (threadIdx.x == 0) *first = counts.better > 0 ? atomicAdd(&state.collected, counts.better) : 0;
    if (threadIdx.x < counts.undecided)
        share.Undecided()[atomicAdd(&state.undecided, 1U)] = selector.Undecided()[threadIdx.x];
    __syncthreads();
    if (share.WritesResults()) {
        share.access.Output().WriteAll(found, counts.better, *first, *first + counts.better);
    } else {
        ItemOf<T>* const out = share.Items(level) + *first;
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
    const Share<T> share(batch, plan, level, 1);
    const RowState<T> state = share.State();
    CountPath(Path::GpuGridUndecidedRanked, state.undecided > 0);
    if (threadIdx.x < state.undecided) undecided[threadIdx.x] = share.Undecided()[threadIdx.x];
    __syncthreads();
    const RowOutput<T> output = share.access.Output();
    RankByCounting(undecided, state.undecided, share.k - state.collected,
                   [&](unsigned rank, const ItemOf<T>& item) {
                       if (share.WritesResults()) {
                           output.Write(state.collected + rank, item);
                       } else {
                           share.Items(level)[state.collected + rank] = item;
                       }
                   });
    if (share.WritesResults()) output.WriteAll(nullptr, 0, share.k, static_cast<unsigned>(batch.problem.K()));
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

void LaunchGridRadix(const Batch& batch, const SegmentedSortPlan& plan, CUstream_st* stream) {
    for (int level = plan.pyramid.levels; level >= 0; --level) {
        DispatchKeyType(batch.problem.input.type,
                        [&]<class T>(std::type_identity<T>) { LaunchLevel<T>(batch, plan, level, stream); });
    }
}

}  // namespace kbest::topk
