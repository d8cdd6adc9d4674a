// The sieve, for k from 512 to about 24,000 in contiguous rows of floats. A cluster reads each row only once.
//   1. It guesses a bound from a sample of the row.
//   2. It filters the row: each block lists the items that reach the bound in its shared memory.
//   3. The results are cut by rank into slices. Each block takes one slice from all the lists, and sorts it.
// If the lists overflow or hold too few, phase 3 reads the row instead, so a wrong guess costs only time.
#include <kbest/dtype_traits.h>
#include <kbest/launch.cuh>

#include "select/cuda/block_selector.cuh"
#include "select/cuda/cluster_list.cuh"
#include "select/cuda/part_bound.cuh"
#include "topk/cuda/row_access.cuh"
#include "topk/cuda/sieve_tile.cuh"

namespace kbest::topk {
namespace {

using namespace select;

struct SieveCounters {
    unsigned listed;   // items in this block's list; other blocks read it
    unsigned bestKey;  // of that list; other blocks read it
    unsigned sliced;   // items in this block's slice
    unsigned nextTile;
    unsigned bestKeyOfAll;
    unsigned lengths[kWarpSize];  // of all the blocks' lists
};
static_assert(sizeof(SieveCounters) <= SievePlan::kCounterBytes);

template <class T>
class Sieve {
public:
    using Item = ItemOf<T>;
    using Selector = BlockSelector<unsigned>;
    using Tile = SieveTile<T>;

    __device__ Sieve(const Batch& batch, const SievePlan& plan) : batch_(batch), plan_(plan) {}

    // It touches no global memory, so it overlaps the previous kernel.
    __device__ void Prepare() const {
        MakeSelector().Clear();
        MakeBound().Clear();
        const RowAddresses<T> addresses = RowAccess<T>(batch_, Cluster::Id()).Output().addresses;
        if (threadIdx.x == 0) {
            *plan_.addresses.Data<RowAddresses<T>>() = addresses;
            Counters().listed = Counters().bestKey = Counters().sliced = 0;
            Counters().nextTile = Warps();
        }
        __syncthreads();
    }

    // Guesses from one vector at a hashed place in every `spacing`. WriteResults checks the guess.
    __device__ Item GuessBound(const Row<T>& row) const {
        const ItemBound bound = MakeBound();
        ForEachSample(row, true,
                      [&](unsigned part, unsigned key, unsigned /*index*/) { bound.keys.Hint(part, key); });
        return bound.Find([&](unsigned found) {
            ForEachSample(row, false, [&](unsigned part, unsigned key, unsigned index) {
                if (key >= found) bound.ties.Hint(part, key > found ? bound.kAbove : bound.TieAt(index));
            });
        });
    }

    // Lists the block's items that reach the bound.
    __device__ void Filter(const Row<T>& row, const Item& bound) const {
        unsigned bestKey = 0;
        const auto list = [&](const auto& candidates) {
            List().Add(candidates, [&](const Item& item) { return !bound.Beats(item); });
#pragma unroll
            for (const unsigned key : candidates.key)
                bestKey = candidates.IsReal() ? max(bestKey, key) : bestKey;
        };
        const unsigned warp = UniformWarpId();
        if (warp == 0 && Cluster::Rank() == 0 && row.EndItems() > 0) {
            list(EndCandidate(row, batch_.ranking, LaneId()));
        }
        // Warps take tiles from a counter as they become free, so that none is left to finish alone.
#pragma unroll 1
        for (unsigned number = warp;;) {
            const unsigned first = Tile::FirstOf(number);
            if (first >= row.WholeVectors()) break;
            const Tile tile(row.Address(row.FirstWhole()), row.WholeVectors(), first);
            number = __shfl_sync(kFullWarp, LaneId() == 0 ? Reserve(&Counters().nextTile, 1) : 0, 0);
            // Past the bound's index, ties with it no longer count.
            const bool isPastTies = first * row.kWidth > bound.Index() && bound.key != ~0U;
            tile.ForEachReaching(bound.key + (isPastTies ? 1 : 0), batch_.ranking, row.HeadItems(), list);
        }
        bestKey = WarpReduce(bestKey, MaxOp{});
        if (LaneId() == 0) atomicMax(&Counters().bestKey, bestKey);
    }

    // Writes the row's results. No block leaves while another may read its list.
    __device__ void WriteResults(const Row<T>& row, unsigned k, const Item& bound) const {
        Cluster::Sync();
        if (threadIdx.x == blockDim.x - 1 && Cluster::Size() > 1)
            Counters().bestKeyOfAll = Cluster::Fold<unsigned>(&Counters().bestKey, MaxOp{});
        const ClusterList<Item> lists(List().items, &Counters().listed, Counters().lengths);
        const unsigned total = lists.Total();
        const bool guessHeld = total >= k && lists.Longest() <= plan_.capacity;
        RankSlices(lists, guessHeld && Slices() == Cluster::Size(), row, k, bound);
        if (Cluster::Rank() == 0) Output().WriteAll(nullptr, 0, k, static_cast<unsigned>(batch_.problem.K()));
    }

private:
    __device__ static unsigned Warps() { return blockDim.x / kWarpSize; }
    __device__ SieveCounters& Counters() const { return *plan_.counters.Data<SieveCounters>(); }
    __device__ ItemList<unsigned> List() const {
        return {plan_.list.Data<Item>(), &Counters().listed, plan_.capacity};
    }
    __device__ ItemList<unsigned> Slice() const {
        return {plan_.slice.Data<Item>(), &Counters().sliced, plan_.sliceCapacity};
    }
    __device__ RowOutput<T> Output() const { return {batch_, *plan_.addresses.Data<RowAddresses<T>>()}; }
    __device__ Selector MakeSelector() const {
        return {plan_.selector.state.Data<typename Selector::State>(), plan_.selector.histogram.Data()};
    }
    __device__ ItemBound MakeBound() const { return {plan_.quorum, plan_.parts.Data<unsigned>()}; }
    // A cluster may be smaller than planned. A block then takes several slices, if one would be too long.
    __device__ unsigned Slices() const { return max(Cluster::Size(), plan_.leastSlices); }

    // Calls visit(part, key, lastIndex) for the thread's samples. With `prefetches`, the warp's first tiles
    // follow the samples into L2, which keeps memory busy while the bound is found.
    template <class Visit>
    __device__ void ForEachSample(const Row<T>& row, bool prefetches, Visit visit) const {
        constexpr int kLoads = 4;
        const Vector<T>* const start = row.Address(row.FirstWhole());
        const unsigned threads = Cluster::Size() * blockDim.x;
        unsigned first = Cluster::Rank() * blockDim.x + threadIdx.x;
#pragma unroll 1
        do {
            unsigned vectors[kLoads];
            Vector<T> loaded[kLoads] = {};
#pragma unroll
            for (int i = 0; i < kLoads; ++i) {
                const unsigned sample = first + i * threads;
                const unsigned mixed = sample * 0x9E3779B9U;
                vectors[i] =
                    sample * plan_.spacing + __umulhi((mixed ^ mixed >> 15) * 0x85EBCA6BU, plan_.spacing);
                if (vectors[i] < row.WholeVectors()) loaded[i] = Vector<T>::Load(start + vectors[i]);
            }
#pragma unroll
            for (int i = 0; i < kLoads; ++i) {
                if (vectors[i] >= row.WholeVectors()) break;
                const unsigned key = plan_.samplesWholeVectors ? BestKey(loaded[i], batch_.ranking)
                                                               : KeyOf<T>(loaded[i][0], batch_.ranking);
                visit(plan_.PartOfSample(first + i * threads), key,
                      row.HeadItems() + (vectors[i] + 1) * row.kWidth - 1);
            }
            first += kLoads * threads;
        } while (first * plan_.spacing < row.WholeVectors());
#pragma unroll 1
        for (unsigned round = 0; prefetches && round < plan_.prefetchedTiles; ++round)
            Tile::Prefetch(start, row.WholeVectors(), Tile::FirstOf(round * Warps() + WarpId()));
    }

    // The `count` items of a slice: their window, and the rank in the row of the best of them.
    struct RankRange {
        Window<unsigned> window;
        unsigned first;
        unsigned count;
    };

    // Each block takes the items of about k / Slices() neighbouring ranks, and sorts them alone. Without
    // usable lists it takes them from the row, which always works, but reads the row several times.
    __device__ void RankSlices(const ClusterList<Item>& lists, bool hasLists, const Row<T>& row, unsigned k,
                               const Item& bound) const {
        bool needsNoCut = hasLists && Cluster::Size() == 1;  // a single block tries its whole list
#pragma unroll 1
        for (unsigned slice = Cluster::Rank();;) {
            const unsigned bestKey = Cluster::Size() > 1 ? Counters().bestKeyOfAll : Counters().bestKey;
            RankRange sliced{{bestKey, bound.key, 0, min(bound.Index(), row.length - 1)}, 0, lists.Total()};
            if (!hasLists) {
                const auto all = Window<unsigned>::Over(kGreatestKey<T>, 0, row.length);
                sliced = TakeSlice(RowSource<T>::Whole(row, batch_.ranking), slice, k, all, row.length);
            } else if (!needsNoCut) {
                sliced = TakeSlice(lists, slice, k, sliced.window, row.length);
            }
            // Past this barrier no other block reads the list, so it can serve as the sort's spare buffer.
            if (slice == Cluster::Rank()) {
                Cluster::Arrive();
                Cluster::Wait();
            }
            if (Order(sliced, needsNoCut ? List() : Slice(), needsNoCut ? Slice() : List(), k, row.length))
                slice += Cluster::Size();
            if (slice >= Slices()) return;

            needsNoCut = false;
            __syncthreads();
            MakeSelector().Clear();
            if (threadIdx.x == 0) Counters().sliced = 0;
            __syncthreads();
        }
    }

    // Fills Slice(). Blocks agree on the cut between two slices, as they narrow one window to one rank.
    template <class Source>
    __device__ RankRange TakeSlice(const Source& source, unsigned slice, unsigned k,
                                   const Window<unsigned>& all, unsigned length) const {
        if (k == 0) return {all, 0, 0};
        const Selector selector = MakeSelector();
        const auto rankOf = [&](unsigned cut) { return CeilDiv(cut * k, Slices()); };
        const auto tighten = [&](Window<unsigned> cut, unsigned rank) {
            while (cut.admitted > rank + plan_.sliceSlack) {
                selector.Count(source, cut);
                cut = selector.Narrow(cut, rank, length);
            }
            return cut;
        };
        selector.Count(source, all);
        Window<unsigned> upper{};
        if (slice > 0) upper = selector.Narrow<true>(all, rankOf(slice), length);
        const Window<unsigned> lower =
            tighten(selector.Narrow(all, rankOf(slice + 1), length), rankOf(slice + 1));
        if (slice > 0) upper = tighten(upper, rankOf(slice));

        source.ForEach([&](const auto& candidates) {
            Slice().Add(candidates, [&](const Item& item) {
                return !lower.WorstAdmitted().Beats(item) &&
                       (slice == 0 || upper.WorstAdmitted().Beats(item));
            });
        });
        __syncthreads();
        return {{slice > 0 ? upper.worstKey : all.bestKey, lower.worstKey, 0, lower.lastIndex},
                upper.admitted,
                lower.admitted - upper.admitted};
    }

    // Writes a slice's results. Returns false, having written nothing, if `spare` turns out too small.
    __device__ bool Order(const RankRange& sliced, const ItemList<unsigned>& list,
                          const ItemList<unsigned>& spare, unsigned k, unsigned length) const {
        if (sliced.first >= k || sliced.count == 0) return true;
        const RowOutput<T> output = Output();
        return MakeSelector().Order(
            {list.items, sliced.count, spare.items, spare.capacity >= sliced.count},
            min(sliced.count, k - sliced.first), batch_.problem.sorted, [&] { return sliced.window; }, length,
            [&](unsigned rank, const Item& item) { output.Write(sliced.first + rank, item); });
    }

    const Batch& batch_;
    const SievePlan& plan_;
};

template <class T>
__global__ void __launch_bounds__(1024)
    SieveKernel(const __grid_constant__ Batch batch, const __grid_constant__ SievePlan plan) {
    const Sieve<T> sieve(batch, plan);
    const RowAccess<T> access(batch, Cluster::Id());
    sieve.Prepare();
    AwaitEarlierKernels();
    AdmitNextKernel();
    const Row<T> row = access.Input();
    const ItemOf<T> bound = sieve.GuessBound(row);
    sieve.Filter(row, bound);
    sieve.WriteResults(row, ResultCount(batch, row), bound);
}

}  // namespace

void LaunchBatch(const Batch& batch, const SievePlan& plan, CUstream_st* stream) {
    DispatchDataType<FloatTypes>(batch.problem.input.type, [&]<class T>(std::type_identity<T>) {
        Launch<SieveKernel<T>>("TopK: sieve", {batch.rows, plan.threads, plan.sharedBytes, plan.clusterSize},
                               stream, batch, plan);
    });
}

}  // namespace kbest::topk
