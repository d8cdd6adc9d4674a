// The kernel in which one block selects and sorts a row: read the row into group maxima, find the best
// groups, read only those again, and order the few candidates that are left.
#include <kbest/dtype_traits.h>

#include "select/cuda/block_selector.cuh"
#include "select/cuda/block_sort.cuh"
#include "select/cuda/cluster.cuh"
#include "select/cuda/group_maxima.cuh"
#include "select/cuda/launch.cuh"
#include "topk/cuda/row_access.cuh"

namespace kbest::topk {
namespace {

using namespace select;

// Up to here, sorting the candidates is quicker than narrowing them to exactly k.
constexpr unsigned kFewCandidates = 128;

// Level `level` of this cluster's row: the input, maxima in scratch, or the summit.
template <class T>
__device__ Row<T> LevelOf(const Batch& batch, const BlockRadixPlan& plan, int level) {
    const RowAccess<T> access(batch, Cluster::Id());
    const Row<T> stored = access.Level(access.Input(), plan.pyramid, min(level, plan.pyramid.levels));
    if (level <= plan.pyramid.levels) return stored;
    return {plan.secondBuffer.Data<Bits<T>>(), 1, stored.Groups(plan.summitShift), 0};
}

// The cluster's blocks write the last level of maxima into the leader's shared memory.
template <class T>
__device__ void BuildSummit(const Batch& batch, const BlockRadixPlan& plan) {
    const GroupMaxima<T> maxima{LevelOf<T>(batch, plan, plan.pyramid.levels), plan.summitShift,
                                batch.problem.largest, Cluster::InLeader(plan.secondBuffer.Data<Bits<T>>())};
    const unsigned threads = Cluster::Size() * blockDim.x;
    const unsigned vectors = maxima.row.Vectors();
    for (unsigned tile = Cluster::Rank() * blockDim.x + WarpId() * kWarpSize; tile < vectors;
         tile += threads * kMaximaLoads) {
        maxima.WriteTile(tile + LaneId(), threads);
    }
    Cluster::Sync();
}

template <class T>
class RowSelection {
public:
    __device__ RowSelection(const Batch& batch, const BlockRadixPlan& plan)
        : batch_(batch),
          plan_(plan),
          k_(min(static_cast<unsigned>(batch.problem.k), LevelOf<T>(batch, plan, 0).length)),
          selector_(plan.state.Data<typename Selector::State>(), plan.histogram.Data()),
          items_(plan.secondBuffer.Data<Item>()),
          spare_(plan.firstBuffer.Data<Item>()) {}

    // Walks from the top level to the input. The candidates of each level are the groups to read in the next.
    __device__ void Descend() {
        int level = plan_.pyramid.levels + (plan_.summitShift == BlockRadixPlan::kNoSummit ? 0 : 1);
        RowSource<T> source = RowSource<T>::Whole(LevelOf<T>(batch_, plan_, level), batch_.problem.largest);
        window_ = selector_.Bound(source, k_);
        const Key<T> bestKey = window_.bestKey;
        // The top's first window is loose. Below it the bound from above is tight, and one pass is the rule.
        bool mayFit = window_.admitted <= LooseCount(k_);
        while (true) {
            if (!mayFit) NarrowTo(LooseCount(k_), source, source.row.length);
            mayFit = Collect(source);
            if (!mayFit) continue;
            if (level == 0) return;

            --level;
            const int shift =
                level == plan_.pyramid.levels ? plan_.summitShift : plan_.pyramid.maxima[level].groupShift;
            source = RowSource<T>::Listed(LevelOf<T>(batch_, plan_, level), batch_.problem.largest, items_,
                                          count_, shift);
            window_ = window_.Below(bestKey, GroupBits<T>(shift), source.row.head, source.row.length);
        }
    }

    // Puts the best k candidates first.
    __device__ void Order() {
        const bool sorted = batch_.problem.sorted;
        if (!sorted && count_ == k_) return;
        if (sorted || count_ <= kFewCandidates) {
            items_ = BlockSort(items_, spare_, count_);
        } else {
            const ItemSource<Key<T>> source{items_, count_};
            NarrowTo(k_, source, LevelOf<T>(batch_, plan_, 0).length);
            Collect(source);
        }
    }

    __device__ void Write() const {
        RowAccess<T>(batch_, Cluster::Id()).WriteAll(items_, k_, 0, static_cast<unsigned>(batch_.problem.k));
    }

private:
    using Item = ItemOf<T>;
    using Selector = BlockSelector<Key<T>>;

    // More than `limit` >= k items must be admitted so far.
    template <class Source>
    __device__ void NarrowTo(unsigned limit, const Source& source, unsigned length) {
        do {
            selector_.Count(source, window_);
            window_ = selector_.Narrow(window_, k_, length);
        } while (window_.admitted > limit);
    }

    // Makes the admitted items the candidates, unless there are too many.
    template <class Source>
    __device__ bool Collect(const Source& source) {
        const unsigned count = selector_.Collect(source, window_, spare_, plan_.capacity);
        if (count > static_cast<unsigned>(plan_.capacity)) return false;
        Item* const collected = spare_;
        spare_ = items_;
        items_ = collected;
        count_ = count;
        return true;
    }

    const Batch& batch_;
    const BlockRadixPlan& plan_;
    unsigned k_;
    Selector selector_;
    Window<Key<T>> window_{};
    Item* items_;
    Item* spare_;
    unsigned count_ = 0;
};

template <class T>
__global__ void __launch_bounds__(1024)
    BlockRadixKernel(const __grid_constant__ Batch batch, const __grid_constant__ BlockRadixPlan plan) {
    if (Cluster::Size() > 1) Cluster::Sync();  // the leader has started, so its shared memory may be written
    AwaitEarlierKernels();
    if (plan.summitShift != BlockRadixPlan::kNoSummit) BuildSummit<T>(batch, plan);
    if (Cluster::Rank() != 0) return;
    AdmitNextKernel();
    RowSelection<T> selection(batch, plan);
    selection.Descend();
    selection.Order();
    selection.Write();
}

}  // namespace

void LaunchBlockRadix(const Batch& batch, const BlockRadixPlan& plan, CUstream_st* stream) {
    DispatchDataType(batch.problem.dataType, [&]<class T>(std::type_identity<T>) {
        Launch<BlockRadixKernel<T>>("TopK: block radix select",
                                    {batch.rows, plan.threads, plan.sharedBytes, plan.clusterSize}, stream,
                                    batch, plan);
    });
}

}  // namespace kbest::topk
